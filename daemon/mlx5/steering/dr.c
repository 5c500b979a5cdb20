/* SPDX-License-Identifier: MIT */
/* Helpers of the direct-rule kinds. */
#include "daemon/mlx5/steering/dr.h"

#include "daemon/base/thread.h"
#include "daemon/mlx5/abandon.h"

enum mlx5dv_flow_table_type rd_dr_ft_type(const struct rd_object *domain)
{
    const struct rd_dr_domain_params *p = RD_PARAMS_OF(domain, rd_dr_domain_params);

    if (p->type == MLX5DV_DR_DOMAIN_TYPE_FDB)
        return MLX5DV_FLOW_TABLE_TYPE_FDB;
    return p->type == MLX5DV_DR_DOMAIN_TYPE_NIC_TX ? MLX5DV_FLOW_TABLE_TYPE_NIC_TX
                                                   : MLX5DV_FLOW_TABLE_TYPE_NIC_RX;
}

int rd_need_sw_steering(struct rd_call *call, const struct rd_object *domain)
{
    rd_assert_on_worker();
    const struct rd_dr_domain_state *state = RD_STATE_OF(domain, rd_dr_domain_state);

    if (state->sw_steering)
        return 0;
    rd_unsupported(call, RD_SOFTWARE_STEERING);
    return rd_error_hint(call->error,
                         "That needs DevX, a ConnectX-5 or later and, for fdb, switchdev mode. A "
                         "table of level 0 and actions with \"root_level\" do without.");
}

bool rd_dr_abandoned(struct rd_call *call)
{
    struct ibv_port_attr port;

    /* A context is also lost when the daemon stops, so ask whether the device still works. */
    if (!call->context->is_lost || ibv_query_port(call->verbs, 1, &port) == 0)
        return false;
    rd_mlx5_destroyed(call, -ENODEV);
    return true;
}
