/* SPDX-License-Identifier: MIT */
/* The ah kind. */
#include "daemon/verbs/path.h"

#define PARAMS(X) \
    X(REF(pd), pd, "Protection domain", .required = true, .column = true) \
    X(INLINE(rd_path), path, "")
RD_PARAMS(params, PARAMS);

#define STATE(X) \
    X(U8, port_num, "Local port") \
    X(U8, sgid_index, "Index of the local GID, if the path is global", .optional = true)
RD_RESULT(state, STATE);

static int create(struct rd_call *call)
{
    const struct params *p = call->params;
    struct ibv_ah_attr attr;
    int r = rd_path_resolve(call, &p->path, 1, &attr);

    if (r < 0)
        return r;
    *(struct state *)call->object->state = (struct state){.port_num = attr.port_num,
                                                          .sgid_index = attr.grh.sgid_index,
                                                          .has_sgid_index = attr.is_global};
    return rd_explain_unreachable(call, rd_created(call, ibv_create_ah(p->pd->hw, &attr)), &attr);
}

static int destroy(struct rd_call *call)
{
    return rd_status(ibv_destroy_ah(call->object->hw));
}

static bool uses_gid(const struct rd_object *object, uint32_t port, uint32_t gid_index)
{
    const struct state *state = object->shown_state;

    return state->has_sgid_index && state->port_num == port && state->sgid_index == gid_index;
}

static const struct rd_kind kind = {
    .name = "ah",
    .doc = "Address handle: where a datagram goes",
    .params = params_record,
    .state = state_record,
    .create = create,
    .destroy = destroy,
    .uses_gid = uses_gid,
};

RD_MODULE(ah, .kind = &kind);
