/* SPDX-License-Identifier: MIT */
/* The ah kind, and mapping one to a QP. */
#include "daemon/mlx5/support.h"
#include "daemon/verbs/qp.h"

#define PARAMS(X) \
    X(REF(pd), pd, "Protection domain", .required = true, .column = true) \
    X(INLINE(rd_path), path, "")
RD_PARAMS(params, PARAMS);

#define STATE(X) \
    X(U8, port_num, "Local port") \
    X(U8, sgid_index, "Index of the local GID, if the path is global", .optional = true) \
    X(REF(qp), qp, "The QP that it is mapped to", .optional = true)
RD_RESULT(state, STATE);

#define MAPPING(X) \
    X(REF(ah), id, "Id or name of the address handle", .required = true) \
    X(REF(qp), qp, "A UD QP or a DC initiator", .required = true, .edge = true)
RD_PARAMS(ah_mapping, MAPPING);

#define MAPPING_FEATURE "mapping an address handle to a QP"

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

static int check_mapping(struct rd_call *call)
{
    const struct ah_mapping *p = call->params;
    const struct params *ah = call->object->params;
    int r = rd_need_devx(call, MAPPING_FEATURE);

    if (r < 0)
        return r;
    if (rd_qp_type(p->qp) != IBV_QPT_UD && rd_qp_type(p->qp) != RD_QPT_DCI)
        return rd_fail_param(call->error, "qp", "A QP of type %s uses no address handles.",
                             rd_qp_type_name(p->qp));
    if (!ah->path.has_dgid)
        return rd_fail_param(call->error, "id",
                             "Only an address handle with a \"dgid\" can be mapped.");
    return 0;
}

static int map_to_qp(struct rd_call *call)
{
    const struct ah_mapping *p = call->params;
    const struct ibv_qp *qp = p->qp->hw;
    struct state *state = call->object->state;

    /* The library would report success, and keep the first mapping. */
    if (state->qp && state->qp != p->qp)
        return rd_fail(call->error, EEXIST, "%s is mapped to %s for as long as it lives.",
                       p->id->id, state->qp->id);

    int r = rd_status(mlx5dv_map_ah_to_qp(call->object->hw, qp->qp_num));

    if (r == 0)
        RD_SET(state, qp, p->qp);
    return rd_name_feature(call, r, MAPPING_FEATURE);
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

static const struct rd_method methods[] = {
    {"ah.map_to_qp", "Have what is sent to this address use a QP's congestion control",
     ah_mapping_record, .effect = RD_CHANGES_TARGET, .check = check_mapping, .run = map_to_qp},
    {0},
};

RD_MODULE(ah, .kind = &kind, .methods = methods);
