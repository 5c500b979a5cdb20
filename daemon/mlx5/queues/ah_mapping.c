/* SPDX-License-Identifier: MIT */
/* ah.map_to_qp. */
#include "daemon/mlx5/support.h"
#include "daemon/verbs/ah.h"
#include "daemon/verbs/qp.h"

#define MAPPING(X) \
    X(REF(ah), id, "Id or name of the address handle", .required = true) \
    X(REF(qp), qp, "A UD QP or a DC initiator", .required = true, .edge = true)
RD_PARAMS(ah_mapping, MAPPING);

#define MAPPING_FEATURE "mapping an address handle to a QP"

static int check_mapping(struct rd_call *call)
{
    const struct ah_mapping *p = RD_PARAMS_OF(call, ah_mapping);
    const struct rd_ah_params *ah = RD_PARAMS_OF(call->object, rd_ah_params);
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
    const struct ah_mapping *p = RD_PARAMS_OF(call, ah_mapping);
    const struct ibv_qp *qp = RD_HW_OF(p->qp, ibv_qp);
    struct rd_ah_state *state = RD_STATE_OF(call->object, rd_ah_state);

    /* The library would report success, and keep the first mapping. */
    if (state->qp && state->qp != p->qp)
        return rd_fail(call->error, EEXIST, "%s is mapped to %s for as long as it lives.",
                       p->id->id, state->qp->id);

    int r = rd_status(mlx5dv_map_ah_to_qp(RD_HW_OF(call->object, ibv_ah), qp->qp_num));

    if (r == 0)
        RD_SET(state, qp, p->qp);
    return rd_name_feature(call, r, MAPPING_FEATURE);
}

static const struct rd_method methods[] = {
    {"ah.map_to_qp", "Have what is sent to this address use a QP's congestion control",
     ah_mapping_record, .effect = RD_CHANGES_TARGET, .check = check_mapping, .run = map_to_qp},
    {0},
};

RD_MODULE(ah_mapping, .methods = methods);
