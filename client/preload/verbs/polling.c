/* SPDX-License-Identifier: MIT */
/*
 * Seeing the error completions that the program polls. This is the only code on the data path, so
 * it looks nothing up: each of the providers' poll functions gets a wrapper of its own.
 */
#include "client/preload/verbs/polling.h"

#include "client/preload/verbs/module.h"
#include "client/preload/verbs/qps.h"

/* libmlx5 has some dozens, of which a process uses those for the flags of its CQs. */
#define SLOTS(X) \
    X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)
#define SLOT_COUNT 16

typedef int poll_fn(struct ibv_cq *cq, int count, struct ibv_wc *completions);
typedef int start_poll_fn(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr);
typedef int next_poll_fn(struct ibv_cq_ex *cq);

/* The providers' functions. A slot is filled once. */
static void *polls[SLOT_COUNT], *start_polls[SLOT_COUNT], *next_polls[SLOT_COUNT];

static inline int check_polled(struct ibv_cq *cq, const struct ibv_wc *completions, int count)
{
    for (int i = 0; i < count; i++) {
        if (__builtin_expect(completions[i].status != IBV_WC_SUCCESS, 0))
            note_error_completion(cq->context, &completions[i]);
    }
    return count;
}

/* Providers set these two only if the program has asked for them. */
__attribute__((cold, noinline)) static void note_current(struct ibv_cq_ex *cq)
{
    struct ibv_wc completion = {
        .wr_id = cq->wr_id,
        .status = cq->status,
        .vendor_err = cq->read_vendor_err ? cq->read_vendor_err(cq) : 0,
        .qp_num = cq->read_qp_num ? cq->read_qp_num(cq) : 0,
    };

    note_error_completion(cq->context, &completion);
}

static inline int check_current(struct ibv_cq_ex *cq, int result)
{
    if (result == 0 && cq->status != IBV_WC_SUCCESS)
        note_current(cq);
    return result;
}

#define WRAPPERS(slot) \
    static int poll_##slot(struct ibv_cq *cq, int count, struct ibv_wc *completions) \
    { \
        return check_polled(cq, completions, ((poll_fn *)polls[slot])(cq, count, completions)); \
    } \
    static int start_poll_##slot(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr) \
    { \
        return check_current(cq, ((start_poll_fn *)start_polls[slot])(cq, attr)); \
    } \
    static int next_poll_##slot(struct ibv_cq_ex *cq) \
    { \
        return check_current(cq, ((next_poll_fn *)next_polls[slot])(cq)); \
    }
SLOTS(WRAPPERS)

#define ROW(slot) {poll_##slot, start_poll_##slot, next_poll_##slot},
static const struct {
    poll_fn *poll;
    start_poll_fn *start_poll;
    next_poll_fn *next_poll;
} wrappers[SLOT_COUNT] = {SLOTS(ROW)};

/* SLOT_COUNT if all are taken. */
static size_t slot_for(void **slots, void *function)
{
    size_t slot = 0;

    lock_tables();
    while (slot < SLOT_COUNT && slots[slot] && slots[slot] != function)
        slot++;
    if (slot < SLOT_COUNT && !slots[slot])
        slots[slot] = function;
    unlock_tables();
    return slot;
}

void watch_polls(struct ibv_context *context)
{
    size_t slot = slot_for(polls, context->ops.poll_cq);

    if (slot < SLOT_COUNT)
        context->ops.poll_cq = wrappers[slot].poll;
}

void watch_extended_cq(struct ibv_cq_ex *cq)
{
    size_t start = slot_for(start_polls, cq->start_poll);
    size_t following = slot_for(next_polls, cq->next_poll);

    if (start < SLOT_COUNT)
        cq->start_poll = wrappers[start].start_poll;
    if (following < SLOT_COUNT)
        cq->next_poll = wrappers[following].next_poll;
}
