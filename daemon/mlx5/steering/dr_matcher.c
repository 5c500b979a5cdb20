/* SPDX-License-Identifier: MIT */
/* The dr_matcher kind: the fields that a group of direct rules compares, and their hash table. */
#include "daemon/mlx5/steering/dr.h"

#define STATE(X) X(U8, match_criteria_enable, "The sections of the device's layout that it uses")
RD_RESULT(state, STATE);

static bool has_layout(const struct rd_dr_matcher_params *p)
{
    return !p->resizable || p->has_log_num_of_rules_hint;
}

static int check(struct rd_call *call)
{
    const struct rd_dr_matcher_params *p = RD_PARAMS_OF(call, rd_dr_matcher_params);

    if (has_layout(p) && !rd_dr_in_software(p))
        return rd_fail_param(call->error, p->resizable ? "log_num_of_rules_hint" : "resizable",
                             "The kernel lays out the matchers of a table of level 0.");
    return rd_build_mask(&p->pattern, rd_dr_in_software(p), RD_EXTRA_OF(call->object, rd_mask),
                         call->error);
}

static int set_layout(struct rd_call *call)
{
    const struct rd_dr_matcher_params *p = RD_PARAMS_OF(call, rd_dr_matcher_params);
    struct mlx5dv_dr_matcher_layout layout = {
        .flags = (p->resizable ? MLX5DV_DR_MATCHER_LAYOUT_RESIZABLE : 0) |
                 (p->has_log_num_of_rules_hint ? MLX5DV_DR_MATCHER_LAYOUT_NUM_RULE : 0),
        .log_num_of_rules_hint = p->log_num_of_rules_hint,
    };
    int r =
        rd_status(mlx5dv_dr_matcher_set_layout(RD_HW_OF(call->object, mlx5dv_dr_matcher), &layout));

    if (r != -EOPNOTSUPP)
        return r;
    rd_unsupported(call, "this matcher layout");
    return rd_error_hint(call->error,
                         "A layout needs a ConnectX-6 Dx or later, fields that fit one lookup, and "
                         "a size within the device's steering memory.");
}

static int explain(struct rd_call *call, int r)
{
    if (!rd_dr_in_software(RD_PARAMS_OF(call, rd_dr_matcher_params)))
        return rd_explain_root_matcher(call, r);
    if (r != -EOPNOTSUPP && r != -EINVAL)
        return r;
    rd_unsupported(call, "this set of match fields in software steering");
    return rd_error_hint(call->error,
                         "Fields of IP, TCP and UDP may need \"ip_version\" beside them.");
}

static int create(struct rd_call *call)
{
    const struct rd_dr_matcher_params *p = RD_PARAMS_OF(call, rd_dr_matcher_params);
    struct state *state = RD_STATE_OF(call->object, state);
    const struct rd_mask *mask = RD_EXTRA_OF(call->object, rd_mask);
    g_autofree struct mlx5dv_flow_match_parameters *bits = rd_mask_parameters(mask);
    int r = RD_CREATED(call, mlx5dv_dr_matcher,
                       mlx5dv_dr_matcher_create(RD_HW_OF(p->table, mlx5dv_dr_table), p->priority,
                                                mask->sections, bits));

    state->match_criteria_enable = mask->sections;
    if (r < 0)
        return explain(call, r);
    r = has_layout(p) ? set_layout(call) : 0;
    if (r < 0)
        mlx5dv_dr_matcher_destroy(RD_TAKE_HW(call->object, mlx5dv_dr_matcher));
    return r;
}

static int modify(struct rd_call *call)
{
    return rd_dr_in_software(RD_PARAMS_OF(call, rd_dr_matcher_params)) ? set_layout(call) : 0;
}

static int destroy(struct rd_call *call)
{
    return rd_dr_abandoned(call)
               ? 0
               : rd_status(mlx5dv_dr_matcher_destroy(RD_HW_OF(call->object, mlx5dv_dr_matcher)));
}

static const struct rd_kind kind = {
    .name = "dr_matcher",
    .doc = "The header fields that a group of direct rules compares (mlx5)",
    .params = rd_dr_matcher_params_record,
    .state = state_record,
    RD_EXTRA(rd_mask),
    .role = RD_ADMIN,
    .check = check,
    .create = create,
    .modify = modify,
    .destroy = destroy,
};

RD_MODULE(dr_matcher, .kind = &kind);
