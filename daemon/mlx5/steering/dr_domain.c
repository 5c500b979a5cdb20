/* SPDX-License-Identifier: MIT */
/* The dr_domain kind: the receive, transmit or switch side of a device, with its sync and dump. */
#include "daemon/mlx5/steering/dr.h"

#include <stdio.h>
#include <stdlib.h>

/* What libmlx5 registers for a domain's 14 queues to the device. */
#define QUEUE_BYTES (8 << 20)
#define DUMP_BYTES_PER_OBJECT 1024

const struct rd_name rd_dr_domain_types[] = {
    {"nic_rx", MLX5DV_DR_DOMAIN_TYPE_NIC_RX},
    {"nic_tx", MLX5DV_DR_DOMAIN_TYPE_NIC_TX},
    {"fdb", MLX5DV_DR_DOMAIN_TYPE_FDB},
    {0},
};

static const struct rd_name sync_flags[] = {
    {"sw", MLX5DV_DR_DOMAIN_SYNC_FLAGS_SW},
    {"hw", MLX5DV_DR_DOMAIN_SYNC_FLAGS_HW},
    {"mem", MLX5DV_DR_DOMAIN_SYNC_FLAGS_MEM},
    {0},
};

#define TARGET(X) X(REF(dr_domain), id, "Id or name of the domain", .required = true)
RD_PARAMS(dr_domain_target, TARGET);

#define SYNC(X) \
    TARGET(X) \
    X(FLAGS(sync_flags), flags, \
      "sw waits for queued writes, hw flushes the device's cache, mem frees unused memory; by " \
      "default sw and hw", \
      .initial = MLX5DV_DR_DOMAIN_SYNC_FLAGS_SW | MLX5DV_DR_DOMAIN_SYNC_FLAGS_HW)
RD_PARAMS(dr_domain_sync, SYNC);

#define DUMP(X) X(STRING, text, "libmlx5's own dump: a line of comma-separated values per record")
RD_RESULT(dr_domain_dump, DUMP);

static int check(struct rd_call *call)
{
    call->cost.pinned_bytes = QUEUE_BYTES;
    return 0;
}

static int modify(struct rd_call *call)
{
    const struct rd_dr_domain_params *p = RD_PARAMS_OF(call, rd_dr_domain_params);

    mlx5dv_dr_domain_allow_duplicate_rules(RD_HW_OF(call->object, mlx5dv_dr_domain),
                                           p->allow_duplicate_rules);
    mlx5dv_dr_domain_set_reclaim_device_memory(RD_HW_OF(call->object, mlx5dv_dr_domain),
                                               p->reclaim_device_memory);
    return 0;
}

static int create(struct rd_call *call)
{
    const struct rd_dr_domain_params *p = RD_PARAMS_OF(call, rd_dr_domain_params);
    struct rd_dr_domain_state *state = RD_STATE_OF(call->object, rd_dr_domain_state);
    int r = RD_CREATED(call, mlx5dv_dr_domain, mlx5dv_dr_domain_create(call->verbs, p->type));

    if (r == -EOPNOTSUPP) {
        rd_unsupported(call, "direct rules");
        return rd_error_hint(call->error, "They need port 1 to be an Ethernet port.");
    }
    if (r < 0)
        return r;
    /* The library has no query for this, but refuses even an empty sync without it. */
    state->sw_steering = mlx5dv_dr_domain_sync(RD_HW_OF(call->object, mlx5dv_dr_domain), 0) == 0;
    return modify(call);
}

static int destroy(struct rd_call *call)
{
    return rd_dr_abandoned(call)
               ? 0
               : rd_status(mlx5dv_dr_domain_destroy(RD_HW_OF(call->object, mlx5dv_dr_domain)));
}

static int sync_domain(struct rd_call *call)
{
    const struct dr_domain_sync *p = RD_PARAMS_OF(call, dr_domain_sync);
    int r = rd_need_sw_steering(call, call->object);

    return r < 0 ? r
                 : rd_status(
                       mlx5dv_dr_domain_sync(RD_HW_OF(call->object, mlx5dv_dr_domain), p->flags));
}

/* Counts an object once for each path to it, which is about as often as it is dumped. */
static uint64_t count_users(const struct rd_object *object, unsigned depth)
{
    uint64_t count = 1;

    for (GList *link = object->users.head; link; link = link->next) {
        const struct rd_edge *edge = link->data;

        count += depth ? count_users(edge->user, depth - 1) : 1;
    }
    return count;
}

static int check_dump(struct rd_call *call)
{
    call->reply_bytes = DUMP_BYTES_PER_OBJECT * count_users(call->object, 2);
    return 0;
}

static int dump(struct rd_call *call)
{
    struct dr_domain_dump *result = RD_RESULT_OF(call, dr_domain_dump);
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);

    if (!stream)
        return rd_errno();

    int r = rd_status(mlx5dv_dump_dr_domain(stream, RD_HW_OF(call->object, mlx5dv_dr_domain)));

    if (fclose(stream) != 0 && r == 0)
        r = rd_errno();
    if (r == 0)
        result->text = g_strndup(text, length);
    free(text);
    return r;
}

static const struct rd_kind kind = {
    .name = "dr_domain",
    .doc = "Direct-rule domain: a device's receive, transmit or switch steering (mlx5)",
    .params = rd_dr_domain_params_record,
    .state = rd_dr_domain_state_record,
    .role = RD_ADMIN,
    .needs = {&rd_mlx5_verbs, RD_STEERING},
    .check = check,
    .create = create,
    .modify = modify,
    .destroy = destroy,
};

static const struct rd_method methods[] = {
    {"dr_domain.sync", "Wait until the device steers by the domain's rules as they are now",
     dr_domain_sync_record, .role = RD_ADMIN, .effect = RD_READS, .run = sync_domain},
    {"dr_domain.dump", "Dump a domain's tables, and its matchers and rules above level 0",
     dr_domain_target_record, dr_domain_dump_record, .role = RD_ADMIN, .effect = RD_READS,
     .check = check_dump, .run = dump},
    {0},
};

RD_MODULE(dr_domain, .kind = &kind, .methods = methods);
