/* SPDX-License-Identifier: MIT */
/* The checks and explanations that mlx5 flows and direct rules share. */
#include "daemon/mlx5/steering/steering.h"

#include "daemon/verbs/qp.h"

#include <net/ethernet.h>

#define VLAN_TAG_BYTES 4

const struct rd_name rd_flow_table_types[] = {
    {"nic_rx", MLX5DV_FLOW_TABLE_TYPE_NIC_RX},   {"nic_tx", MLX5DV_FLOW_TABLE_TYPE_NIC_TX},
    {"fdb", MLX5DV_FLOW_TABLE_TYPE_FDB},         {"rdma_rx", MLX5DV_FLOW_TABLE_TYPE_RDMA_RX},
    {"rdma_tx", MLX5DV_FLOW_TABLE_TYPE_RDMA_TX}, {0},
};

const struct rd_name rd_reformat_types[] = {
    {"l2_tunnel_to_l2", MLX5DV_FLOW_ACTION_PACKET_REFORMAT_TYPE_L2_TUNNEL_TO_L2},
    {"l2_to_l2_tunnel", MLX5DV_FLOW_ACTION_PACKET_REFORMAT_TYPE_L2_TO_L2_TUNNEL},
    {"l3_tunnel_to_l2", MLX5DV_FLOW_ACTION_PACKET_REFORMAT_TYPE_L3_TUNNEL_TO_L2},
    {"l2_to_l3_tunnel", MLX5DV_FLOW_ACTION_PACKET_REFORMAT_TYPE_L2_TO_L3_TUNNEL},
    {0},
};

bool rd_reformat_adds_tunnel(const struct rd_reformat *reformat)
{
    return reformat->reformat_type == MLX5DV_FLOW_ACTION_PACKET_REFORMAT_TYPE_L2_TO_L2_TUNNEL ||
           reformat->reformat_type == MLX5DV_FLOW_ACTION_PACKET_REFORMAT_TYPE_L2_TO_L3_TUNNEL;
}

int rd_check_reformat(const struct rd_reformat *reformat, enum mlx5dv_flow_table_type ft_type,
                      struct rd_error *error)
{
    const char *name = rd_name_of(rd_reformat_types, reformat->reformat_type);
    bool adds = rd_reformat_adds_tunnel(reformat);
    bool takes_data =
        reformat->reformat_type != MLX5DV_FLOW_ACTION_PACKET_REFORMAT_TYPE_L2_TUNNEL_TO_L2;
    size_t length = reformat->data.length;

    if (ft_type != MLX5DV_FLOW_TABLE_TYPE_FDB &&
        ft_type != (adds ? MLX5DV_FLOW_TABLE_TYPE_NIC_TX : MLX5DV_FLOW_TABLE_TYPE_NIC_RX))
        return rd_fail_param(error, "reformat_type", "%s is for %s and fdb, not for %s.", name,
                             adds ? "nic_tx" : "nic_rx", rd_name_of(rd_flow_table_types, ft_type));
    if (takes_data != reformat->has_data)
        return rd_fail_param(error, "data", "%s %s \"data\".", name,
                             takes_data ? "needs" : "takes no");
    if (takes_data && !adds && length != ETH_HLEN && length != ETH_HLEN + VLAN_TAG_BYTES)
        return rd_fail_param(error, "data",
                             "The \"data\" of %s is an Ethernet header: 14 bytes, or 18 with a "
                             "VLAN tag.",
                             name);
    return 0;
}

int rd_check_steering_qp(const struct rd_object *qp, struct rd_error *error)
{
    if (!qp || rd_qp_type(qp) == IBV_QPT_RAW_PACKET)
        return 0;
    return rd_fail_param(error, "qp", "Packets can be steered only to a raw_packet QP; %s is %s.",
                         qp->id, rd_qp_type_name(qp));
}

int rd_explain_root_matcher(struct rd_call *call, int r)
{
    if (r != -EINVAL)
        return rd_name_feature(call, r, RD_STEERING);
    rd_fail(call->error, EINVAL, "%s refused the matcher.", call->device->name);
    return rd_error_hint(call->error, "The type fdb needs the device in switchdev mode.");
}

int rd_explain_root_rule(struct rd_call *call, int r)
{
    if (r == -EEXIST)
        return rd_fail(call->error, EEXIST, "Another rule has the same match.");
    if (r != -EINVAL && r != -ENOMEM)
        return rd_name_feature(call, r, "a rule with this match and these actions");
    rd_fail(call->error, -r, "%s refused the rule: %s.", call->device->name, g_strerror(-r));
    return rd_error_hint(call->error,
                         "The kernel has few priorities, and lets only nic_rx rules go to a QP or "
                         "a TIR; it first looks at a matcher's fields when it gets a rule.");
}
