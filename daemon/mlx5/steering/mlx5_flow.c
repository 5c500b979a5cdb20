/* SPDX-License-Identifier: MIT */
/* The mlx5_flow kind: a rule in the kernel's tables, under a flow_matcher. */
#include "daemon/mlx5/steering/steering.h"

#include "daemon/verbs/qp.h"

/* One rewrite and one reformat. */
#define MAX_ACTIONS 2

#define PARAMS(X) \
    X(REF(flow_matcher), matcher, "Matcher that says which fields count", .required = true, \
      .column = true) \
    X(INLINE(rd_match_values), values, "") \
    X(REF(qp), qp, "Raw-packet QP that gets its packets", .column = true) \
    X(REF(devx_obj), dest_devx, "Or a TIR or a flow table that gets them") \
    X(BOOL, drop, "Or drop them") \
    X(BOOL, default_miss, "Or treat them as if no rule had matched") \
    X(U32, tag, "Flow tag for their completions", .max = RD_24_BITS) \
    X(REF(flow_counter), counter, "Counter of its packets and bytes") \
    X(LIST(REF(flow_action)), actions, "Changes to its packets", .max = MAX_ACTIONS)
RD_PARAMS(params, PARAMS);

static int check_destination(const struct params *p, bool receives, struct rd_error *error)
{
    int count = p->has_qp + p->has_dest_devx + p->drop + p->default_miss;

    if (count > 1 || (receives && count == 0))
        return rd_fail_param(error, "qp",
                             "The flow takes %s of \"qp\", \"dest_devx\", \"drop\" and "
                             "\"default_miss\".",
                             receives ? "exactly one" : "at most one");
    return rd_check_steering_qp(p->qp, error);
}

static int check(struct rd_call *call)
{
    const struct params *p = RD_PARAMS_OF(call, params);
    const struct rd_flow_matcher_params *matcher = RD_PARAMS_OF(p->matcher, rd_flow_matcher_params);
    bool receives = matcher->ft_type == MLX5DV_FLOW_TABLE_TYPE_NIC_RX;
    int r = check_destination(p, receives, call->error);

    if (r < 0)
        return r;
    RD_EACH (action, p->actions) {
        const struct rd_flow_action_params *made = RD_PARAMS_OF((*action), rd_flow_action_params);

        if (made->ft_type != matcher->ft_type)
            return rd_fail_param(call->error, "actions", "%s is for %s, but %s is for %s.",
                                 (*action)->id, rd_name_of(rd_flow_table_types, made->ft_type),
                                 p->matcher->id, rd_name_of(rd_flow_table_types, matcher->ft_type));
    }

    struct mlx5dv_flow_match_parameters *value = NULL;

    r = rd_build_value(&p->values, RD_EXTRA_OF(p->matcher, rd_mask), &value, call->error);
    call->saved = value;
    return r;
}

static size_t list_actions(const struct params *p, struct mlx5dv_flow_action_attr *list)
{
    typedef struct mlx5dv_flow_action_attr attr;
    attr *next = list;

    RD_EACH (action, p->actions)
        *next++ = (attr){MLX5DV_FLOW_ACTION_IBV_FLOW_ACTION,
                         .action = RD_HW_OF((*action), ibv_flow_action)};
    if (p->has_tag)
        *next++ = (attr){MLX5DV_FLOW_ACTION_TAG, .tag_value = p->tag};
    if (p->counter)
        *next++ =
            (attr){MLX5DV_FLOW_ACTION_COUNTERS_DEVX, .obj = RD_HW_OF(p->counter, mlx5dv_devx_obj)};
    if (p->qp)
        *next++ = (attr){MLX5DV_FLOW_ACTION_DEST_IBV_QP, .qp = RD_HW_OF(p->qp, ibv_qp)};
    else if (p->dest_devx)
        *next++ =
            (attr){MLX5DV_FLOW_ACTION_DEST_DEVX, .obj = RD_HW_OF(p->dest_devx, mlx5dv_devx_obj)};
    else if (p->drop || p->default_miss)
        *next++ =
            (attr){.type = p->drop ? MLX5DV_FLOW_ACTION_DROP : MLX5DV_FLOW_ACTION_DEFAULT_MISS};
    return next - list;
}

static int create(struct rd_call *call)
{
    const struct params *p = RD_PARAMS_OF(call, params);
    struct mlx5dv_flow_action_attr actions[MAX_ACTIONS + 3]; /* a tag, a counter, a destination */
    size_t count = list_actions(p, actions);
    int r = RD_CREATED(
        call, ibv_flow,
        mlx5dv_create_flow(RD_HW_OF(p->matcher, mlx5dv_flow_matcher), call->saved, count, actions));

    return rd_explain_root_rule(call, r);
}

static int destroy(struct rd_call *call)
{
    return rd_status(ibv_destroy_flow(RD_HW_OF(call->object, ibv_flow)));
}

static const struct rd_kind kind = {
    .name = "mlx5_flow",
    .doc = "Steering rule in the kernel's tables, under a flow_matcher (mlx5)",
    .params = params_record,
    .state = rd_empty_record,
    .role = RD_ADMIN,
    .check = check,
    .create = create,
    .destroy = destroy,
};

RD_MODULE(mlx5_flow, .kind = &kind);
