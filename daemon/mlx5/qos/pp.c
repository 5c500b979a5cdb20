/* SPDX-License-Identifier: MIT */
/* The pp kind: an entry of the device's packet pacing table. */
#include "common/prm/sched.h"
#include "daemon/mlx5/qos/pacing.h"
#include "daemon/mlx5/wrapper.h"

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
    const struct params *p = call->params;
    int r = rd_need_devx(call, RD_PACING);

    return r < 0 ? r : rd_check_pacing(call, p->rate_limit);
}

static int create(struct rd_call *call)
{
    const struct params *p = call->params;
    struct state *state = call->object->state;
    uint8_t entry[PRM_PP_BYTES] = {0};
    uint32_t flags = p->dedicated_index ? MLX5DV_PP_ALLOC_FLAGS_DEDICATED_INDEX : 0;
    int r = rd_need_devx(call, RD_PACING);

    if (r < 0)
        return r;
    prm_set(entry, PRM_PP_RATE_LIMIT, p->rate_limit);
    prm_set(entry, PRM_PP_BURST, p->max_burst_sz);
    prm_set(entry, PRM_PP_TYPICAL_PACKET_SIZE, p->typical_pkt_sz);
    r = rd_created(call, mlx5dv_pp_alloc(call->verbs, sizeof(entry), entry, flags));
    if (r < 0)
        return rd_name_feature(call, r, RD_PACING);
    state->index = ((const struct mlx5dv_pp *)call->object->hw)->index;
    state->handle = rd_wrapper_handle(call, sizeof(struct mlx5dv_pp));
    return 0;
}

static void free_entry(void *entry)
{
    mlx5dv_pp_free(entry);
}

static int destroy(struct rd_call *call)
{
    const struct state *state = call->object->state;

    return rd_wrapper_destroy(call, (struct rd_handle){MLX5_IB_OBJECT_PP, state->handle},
                              free_entry);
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
