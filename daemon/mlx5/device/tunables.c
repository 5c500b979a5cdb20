/* SPDX-License-Identifier: MIT */
/* daemon.tunables: the environment variables that libibverbs and libmlx5 read, and no others. */
#include "daemon/base/settings.h"
#include "daemon/core/kind.h"

static const struct {
    const char *name;
    const char *description;
} allowed[] = {
    {"MLX5_CQE_SIZE", "Default size of a completion: 64 or 128 bytes"},
    {"MLX5_DEBUG_MASK", "Subjects that a debug build of libmlx5 logs"},
    {"MLX5_FREEZE_ON_ERROR_CQE", "Hang for good at the first failed completion"},
    {"MLX5_LOCAL_CPUS", "Mask of the CPUs next to the device"},
    {"MLX5_NUM_LOW_LAT_UUARS", "Doorbell registers that are not shared between QPs"},
    {"MLX5_POST_SEND_PREFER_BF", "Write sends through BlueFlame even if they are not inline"},
    {"MLX5_QP_SIGNATURE", "Checksum the work requests of QPs"},
    {"MLX5_RWQ_SIGNATURE", "Checksum the work requests of receive work queues"},
    {"MLX5_SCATTER_TO_CQE", "Deliver small messages inside their completion"},
    {"MLX5_SHUT_UP_BF", "Never use BlueFlame"},
    {"MLX5_SINGLE_THREADED", "Do without locks; the daemon always clears it"},
    {"MLX5_SRQ_SIGNATURE", "Checksum the work requests of SRQs"},
    {"MLX5_STALL_CQ_DEC_STEP", "Cycles by which an adaptive pause in polling shrinks"},
    {"MLX5_STALL_CQ_INC_STEP", "Cycles by which it grows"},
    {"MLX5_STALL_CQ_POLL", "Pause before polling a CQ that was empty"},
    {"MLX5_STALL_CQ_POLL_MAX", "Longest adaptive pause, in cycles"},
    {"MLX5_STALL_CQ_POLL_MIN", "Shortest adaptive pause, in cycles"},
    {"MLX5_STALL_NUM_LOOP", "Length of a fixed pause; below 0 for an adaptive one"},
    {"MLX5_TOTAL_UUARS", "Doorbell registers of a context"},
    {"MLX_CQ_ALLOC_TYPE", "Kind of memory for CQs, such as HUGE or ANON"},
    {"MLX_QP_ALLOC_TYPE", "Kind of memory for QPs"},
    {"MLX_RWQ_ALLOC_TYPE", "Kind of memory for receive work queues"},
    {"MLX_SRQ_ALLOC_TYPE", "Kind of memory for SRQs"},
    {"RDMAV_ALLOW_DISASSOC_DESTROY", "Let destroys succeed once the device has gone; always set"},
    {"RDMAV_FORK_SAFE", "Keep registered memory out of child processes"},
    {"RDMAV_HUGEPAGES_SAFE", "Make that work on huge pages"},
    {"VERBS_LOG_LEVEL", "How much libibverbs logs, from 0 to 4"},
};

#define TUNABLE(X) \
    X(STRING, name, "The environment variable", .column = true) \
    X(STRING, value, "Its value in the daemon; null: the library's default", .nullable = true, \
      .column = true) \
    X(STRING, description, "What it tunes", .column = true)
RD_RESULT(tunable, TUNABLE);

#define PAGE(X) \
    X(LIST(STRUCT(tunable)), items, "The tunables, by name") \
    X(STRING, next, "Always null: there is one page", .nullable = true)
RD_RESULT(tunable_page, PAGE);

static int list_tunables(struct rd_call *call)
{
    struct tunable_page *page = RD_RESULT_OF(call, tunable_page);

    RD_LIST_ALLOCATE(page->items, G_N_ELEMENTS(allowed));
    for (size_t i = 0; i < G_N_ELEMENTS(allowed); i++) {
        const char *value = g_getenv(allowed[i].name);

        page->items.items[i] = (struct tunable){
            .name = g_strdup(allowed[i].name),
            .value = value ? g_utf8_make_valid(value, -1) : NULL,
            .has_value = value != NULL,
            .description = g_strdup(allowed[i].description),
        };
    }
    return 0;
}

static const struct rd_method methods[] = {
    {"daemon.tunables", "Show the environment variables that tune libibverbs and libmlx5",
     .result = tunable_page_record, .effect = RD_READS, .reply_bytes = 16 * RD_KIB,
     .answer = list_tunables},
    {0},
};

RD_MODULE(tunables, .methods = methods);
