/* SPDX-License-Identifier: MIT */
/* The dr_rule kind: values for a matcher's fields, and what to do with packets that have them. */
#include "daemon/mlx5/steering/dr_action.h"

#define PARAMS(X) \
    X(REF(dr_matcher), matcher, "Matcher that says which fields count", .required = true, \
      .column = true) \
    X(INLINE(rd_match_values), values, "") \
    X(LIST(REF(dr_action)), actions, "What it does, in order", .required = true, .min = 1, \
      .max = RD_MAX_DR_ACTIONS, .column = true)
RD_PARAMS(params, PARAMS);

static int check(struct rd_call *call)
{
    const struct params *p = RD_PARAMS_OF(call, params);
    const struct rd_dr_matcher_params *matcher = RD_PARAMS_OF(p->matcher, rd_dr_matcher_params);
    struct mlx5dv_flow_match_parameters *value;
    int r = rd_build_value(&p->values, RD_EXTRA_OF(p->matcher, rd_mask), &value, call->error);

    if (r < 0)
        return r;
    call->saved = value;
    return rd_dr_check_rule_actions(p->actions.items, p->actions.count, matcher->table,
                                    call->error);
}

static int explain(struct rd_call *call, int r)
{
    const struct rd_object *matcher = RD_PARAMS_OF(call, params)->matcher;

    if (!rd_dr_in_software(RD_PARAMS_OF(matcher, rd_dr_matcher_params)) || r == -EEXIST)
        return rd_explain_root_rule(call, r);
    if (r != -EINVAL && r != -EOPNOTSUPP)
        return r;
    rd_unsupported(call, "a rule with these values and these actions in this order");
    return rd_error_hint(
        call->error, "The order is: remove a tunnel, pop VLANs, rewrite, push VLANs, add a "
                     "tunnel, and last the destination. Only VLAN actions may come twice, and a "
                     "changed packet cannot always be dropped or missed.");
}

static int create(struct rd_call *call)
{
    const struct params *p = RD_PARAMS_OF(call, params);
    struct mlx5dv_dr_action *actions[RD_MAX_DR_ACTIONS];

    for (size_t i = 0; i < p->actions.count; i++)
        actions[i] = RD_HW_OF(p->actions.items[i], mlx5dv_dr_action);

    struct mlx5dv_dr_rule *rule = mlx5dv_dr_rule_create(RD_HW_OF(p->matcher, mlx5dv_dr_matcher),
                                                        call->saved, p->actions.count, actions);

    return explain(call, RD_CREATED(call, mlx5dv_dr_rule, rule));
}

static int destroy(struct rd_call *call)
{
    return rd_dr_abandoned(call)
               ? 0
               : rd_status(mlx5dv_dr_rule_destroy(RD_HW_OF(call->object, mlx5dv_dr_rule)));
}

static const struct rd_kind kind = {
    .name = "dr_rule",
    .doc = "Direct rule: a match, and the actions for packets that have it (mlx5)",
    .params = params_record,
    .state = rd_empty_record,
    .role = RD_ADMIN,
    .check = check,
    .create = create,
    .destroy = destroy,
};

RD_MODULE(dr_rule, .kind = &kind);
