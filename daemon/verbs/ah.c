/* SPDX-License-Identifier: MIT */
/* The ah kind. */
#include "daemon/verbs/ah.h"

static int create(struct rd_call *call)
{
    const struct rd_ah_params *p = RD_PARAMS_OF(call, rd_ah_params);
    struct ibv_ah_attr attr;
    int r = rd_path_resolve(call, &p->path, 1, &attr);

    if (r < 0)
        return r;
    *RD_STATE_OF(call->object, rd_ah_state) =
        (struct rd_ah_state){.port_num = attr.port_num,
                             .sgid_index = attr.grh.sgid_index,
                             .has_sgid_index = attr.is_global};
    return rd_explain_unreachable(
        call, RD_CREATED(call, ibv_ah, ibv_create_ah(RD_HW_OF(p->pd, ibv_pd), &attr)), &attr);
}

static int destroy(struct rd_call *call)
{
    return rd_status(ibv_destroy_ah(RD_HW_OF(call->object, ibv_ah)));
}

static bool uses_gid(const struct rd_object *object, uint32_t port, uint32_t gid_index)
{
    const struct rd_ah_state *state = RD_SHOWN_STATE_OF(object, rd_ah_state);

    return state->has_sgid_index && state->port_num == port && state->sgid_index == gid_index;
}

static const struct rd_kind kind = {
    .name = "ah",
    .doc = "Address handle: where a datagram goes",
    .params = rd_ah_params_record,
    .state = rd_ah_state_record,
    .create = create,
    .destroy = destroy,
    .uses_gid = uses_gid,
};

RD_MODULE(ah, .kind = &kind);
