/* SPDX-License-Identifier: MIT */
/* The attributes and errors of scheduling elements, be they nodes or leaves. */
#include "daemon/mlx5/qos/sched.h"

#include "common/prm/caps.h"
#include "common/prm/command.h"
#include "daemon/mlx5/qos/sched_devx.h"

#define WEIGHT MLX5DV_SCHED_ELEM_ATTR_FLAGS_BW_SHARE
#define CAP MLX5DV_SCHED_ELEM_ATTR_FLAGS_MAX_AVG_BW

int rd_sched_check(struct rd_call *call, const struct rd_object *parent,
                   const struct rd_sched_values *values)
{
    const char *field = values->bw_share ? "bw_share" : values->max_avg_bw ? "max_avg_bw" : NULL;
    int r = rd_need_devx(call, RD_SCHEDULING);

    if (r < 0 || parent || !field)
        return r;
    rd_fail_param(call->error, field, "A root stands for the whole link, and takes no \"%s\".",
                  field);
    return rd_error_hint(call->error, "Give it to a node or leaf that has a \"parent\".");
}

struct mlx5dv_sched_attr rd_sched_attr(const struct rd_object *parent,
                                       const struct rd_sched_values *values,
                                       const struct rd_sched_values *changes)
{
    /*
     * The device ignores a value without its flag. A new element has 0 anyway, but a change must
     * flag it, for that is how a value is taken back.
     */
    bool sets_weight = changes ? changes->has_bw_share : values->bw_share != 0;
    bool sets_cap = changes ? changes->has_max_avg_bw : values->max_avg_bw != 0;

    return (struct mlx5dv_sched_attr){
        .parent = RD_HW_OF(parent && !rd_sched_is_devx(parent->context) ? parent : NULL,
                           mlx5dv_sched_node),
        .flags = parent ? (sets_weight ? WEIGHT : 0) | (sets_cap ? CAP : 0) : 0,
        .bw_share = values->bw_share,
        .max_avg_bw = values->max_avg_bw,
    };
}

static bool lacks_weights(struct ibv_context *verbs)
{
    uint8_t in[PRM_HEADER_BYTES] = {0}, out[PRM_CAP_OUT_BYTES] = {0};

    prm_set(in, PRM_IN_OPCODE, PRM_OP_QUERY_HCA_CAP);
    prm_set(in, PRM_IN_OP_MOD, PRM_CAP_OP_MOD(PRM_PAGE_QOS));
    return mlx5dv_devx_general_cmd(verbs, in, sizeof(in), out, sizeof(out)) == 0 &&
           !prm_get(out, PRM_AT(PRM_CAP_PAGE_BASE, PRM_CAP_NIC_BW_SHARE));
}

int rd_sched_refuse_value(struct rd_call *call, bool is_weight)
{
    rd_unsupported(call,
                   is_weight ? "scheduling weights (bw_share)" : "scheduling caps (max_avg_bw)");
    return rd_error_field(call->error, is_weight ? "bw_share" : "max_avg_bw");
}

int rd_sched_explain(struct rd_call *call, int r, const struct mlx5dv_sched_attr *attr)
{
    if (r != -EOPNOTSUPP || !attr->flags)
        return rd_name_feature(call, r, RD_SCHEDULING);

    /* The parent shows that there is scheduling, so it is one of the values. */
    bool is_weight = attr->flags == WEIGHT || (attr->flags & WEIGHT && lacks_weights(call->verbs));

    return rd_sched_refuse_value(call, is_weight);
}
