/* SPDX-License-Identifier: MIT */
/* The flow_matcher kind: the fields that a group of the kernel's mlx5 flows compares. */
#include "daemon/mlx5/steering/steering.h"

#define STATE(X) X(U8, match_criteria_enable, "The sections of the device's layout that it uses")
RD_RESULT(state, STATE);

static int check(struct rd_call *call)
{
    const struct rd_flow_matcher_params *p = RD_PARAMS_OF(call, rd_flow_matcher_params);

    return rd_build_mask(&p->pattern, false, RD_EXTRA_OF(call->object, rd_mask), call->error);
}

static int create(struct rd_call *call)
{
    const struct rd_flow_matcher_params *p = RD_PARAMS_OF(call, rd_flow_matcher_params);
    struct state *state = RD_STATE_OF(call->object, state);
    const struct rd_mask *mask = RD_EXTRA_OF(call->object, rd_mask);
    g_autofree struct mlx5dv_flow_match_parameters *bits = rd_mask_parameters(mask);
    struct mlx5dv_flow_matcher_attr attr = {
        .type = IBV_FLOW_ATTR_NORMAL,
        .priority = p->priority,
        .match_criteria_enable = mask->sections,
        .match_mask = bits,
        .comp_mask = MLX5DV_FLOW_MATCHER_MASK_FT_TYPE,
        .ft_type = p->ft_type,
    };

    state->match_criteria_enable = mask->sections;
    return rd_explain_root_matcher(
        call,
        RD_CREATED(call, mlx5dv_flow_matcher, mlx5dv_create_flow_matcher(call->verbs, &attr)));
}

static int destroy(struct rd_call *call)
{
    return rd_status(mlx5dv_destroy_flow_matcher(RD_HW_OF(call->object, mlx5dv_flow_matcher)));
}

static const struct rd_kind kind = {
    .name = "flow_matcher",
    .doc = "The header fields that a group of mlx5 flows compares (mlx5)",
    .params = rd_flow_matcher_params_record,
    .state = state_record,
    RD_EXTRA(rd_mask),
    .role = RD_ADMIN,
    .needs = {&rd_mlx5_verbs, RD_STEERING},
    .check = check,
    .create = create,
    .destroy = destroy,
};

RD_MODULE(flow_matcher, .kind = &kind);
