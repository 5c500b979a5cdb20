/* SPDX-License-Identifier: MIT */
/*
 * The pp kind: an entry of the device's packet pacing table. It calls the kernel itself, because
 * libmlx5 neither tells the handle nor reports a failure to free one.
 */
#include "common/prm/sched.h"
#include "daemon/mlx5/qos/pacing.h"
#include "daemon/mlx5/support.h"
#include "daemon/region/handles.h"

#include <rdma/mlx5_user_ioctl_cmds.h>

#define PARAMS(X) \
    X(RATE, rate_limit, "Rate that it paces to", .unit = "kbit/s", .required = true, .min = 1, \
      .column = true) \
    RD_BURST(X) \
    X(BOOL, dedicated_index, "Do not share the index with equal entries", .always = true)
RD_PARAMS(params, PARAMS);

#define STATE(X) \
    X(U16, index, "Its place in the table, which a send queue names to be paced", .column = true) \
    X(U32, handle, "The kernel's handle for it")
RD_RESULT(state, STATE);

static int check(struct rd_call *call)
{
    const struct params *p = RD_PARAMS_OF(call, params);
    int r = rd_need_devx(call, RD_PACING);

    return r < 0 ? r : rd_check_pacing(call, p->rate_limit);
}

static int create(struct rd_call *call)
{
    const struct params *p = RD_PARAMS_OF(call, params);
    struct state *state = RD_STATE_OF(call->object, state);
    uint8_t entry[PRM_PP_BYTES] = {0};
    uint32_t flags = p->dedicated_index ? MLX5DV_PP_ALLOC_FLAGS_DEDICATED_INDEX : 0;
    const struct ib_uverbs_attr attributes[] = {
        rd_attribute(MLX5_IB_ATTR_PP_OBJ_ALLOC_HANDLE, 0, 0),
        rd_attribute(MLX5_IB_ATTR_PP_OBJ_ALLOC_CTX, sizeof(entry), (uintptr_t)entry),
        rd_attribute(MLX5_IB_ATTR_PP_OBJ_ALLOC_FLAGS, sizeof(uint64_t), flags),
        rd_attribute(MLX5_IB_ATTR_PP_OBJ_ALLOC_INDEX, sizeof(state->index),
                     (uintptr_t)&state->index),
    };
    struct rd_handle handle = {.type = MLX5_IB_OBJECT_PP};
    int r = rd_need_devx(call, RD_PACING);

    if (r < 0)
        return r;
    prm_set(entry, PRM_PP_RATE_LIMIT, p->rate_limit);
    prm_set(entry, PRM_PP_BURST, p->max_burst_sz);
    prm_set(entry, PRM_PP_TYPICAL_PACKET_SIZE, p->typical_pkt_sz);
    r = rd_handle_create(call->verbs->cmd_fd, MLX5_IB_METHOD_PP_OBJ_ALLOC, attributes,
                         G_N_ELEMENTS(attributes), &handle);
    state->handle = handle.number;
    return rd_name_feature(call, r, RD_PACING);
}

static int destroy(struct rd_call *call)
{
    const struct state *state = RD_STATE_OF(call->object, state);

    return rd_handle_destroy(call->verbs->cmd_fd,
                             (struct rd_handle){MLX5_IB_OBJECT_PP, state->handle});
}

static const struct rd_kind kind = {
    .name = "pp",
    .doc = "Entry of the packet pacing table: a rate and a burst size (mlx5)",
    .params = params_record,
    .state = state_record,
    .check = check,
    .create = create,
    .destroy = destroy,
};

RD_MODULE(pp, .kind = &kind);
