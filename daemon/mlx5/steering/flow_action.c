/* SPDX-License-Identifier: MIT */
/* The flow_action kind: a change that mlx5 flows make to their packets. */
#include "daemon/mlx5/steering/steering.h"

const struct rd_name rd_flow_action_types[] = {
    {"packet_reformat", RD_FLOW_REFORMAT},
    {"modify_header", RD_FLOW_MODIFY_HEADER},
    {0},
};

static int check(struct rd_call *call)
{
    const struct rd_flow_action_params *p = RD_PARAMS_OF(call, rd_flow_action_params);
    struct rd_rewrite_steps steps;

    return p->type == RD_FLOW_REFORMAT ? rd_check_reformat(&p->reformat, p->ft_type, call->error)
                                       : rd_build_rewrite(&p->rewrite, &steps, call->error);
}

static int create(struct rd_call *call)
{
    const struct rd_flow_action_params *p = RD_PARAMS_OF(call, rd_flow_action_params);
    const struct rd_bytes *data = &p->reformat.data;
    struct rd_rewrite_steps steps;

    if (p->type == RD_FLOW_REFORMAT) {
        struct ibv_flow_action *action = mlx5dv_create_flow_action_packet_reformat(
            call->verbs, data->length, data->data, p->reformat.reformat_type, p->ft_type);

        return rd_name_feature(call, RD_CREATED(call, ibv_flow_action, action),
                               "this packet reformat");
    }
    int r = rd_build_rewrite(&p->rewrite, &steps, call->error);
    if (r == 0)
        r = RD_CREATED(call, ibv_flow_action,
                       mlx5dv_create_flow_action_modify_header(
                           call->verbs, steps.count * PRM_REWRITE_BYTES, steps.items, p->ft_type));
    return rd_name_feature(call, r, "this header rewrite");
}

static int destroy(struct rd_call *call)
{
    return rd_status(ibv_destroy_flow_action(RD_HW_OF(call->object, ibv_flow_action)));
}

static const struct rd_kind kind = {
    .name = "flow_action",
    .doc = "Tunnel header or header rewrite for mlx5 flows (mlx5)",
    .params = rd_flow_action_params_record,
    .state = rd_empty_record,
    .role = RD_ADMIN,
    .needs = {&rd_mlx5_verbs, RD_STEERING},
    .check = check,
    .create = create,
    .destroy = destroy,
};

RD_MODULE(flow_action, .kind = &kind);
