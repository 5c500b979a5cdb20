/* SPDX-License-Identifier: MIT */
/* Converting paths to and from the verbs' form, and choosing their source GID. */
#include "daemon/verbs/path.h"

#include "daemon/base/thread.h"
#include "daemon/device/device.h"
#include "daemon/device/gid_choice.h"
#include "protocol/format.h"

#include <string.h>

const struct rd_name rd_static_rates[] = {
    {"max", IBV_RATE_MAX},
    {"2_5_gbps", IBV_RATE_2_5_GBPS},
    {"5_gbps", IBV_RATE_5_GBPS},
    {"10_gbps", IBV_RATE_10_GBPS},
    {"14_gbps", IBV_RATE_14_GBPS},
    {"20_gbps", IBV_RATE_20_GBPS},
    {"25_gbps", IBV_RATE_25_GBPS},
    {"28_gbps", IBV_RATE_28_GBPS},
    {"30_gbps", IBV_RATE_30_GBPS},
    {"40_gbps", IBV_RATE_40_GBPS},
    {"50_gbps", IBV_RATE_50_GBPS},
    {"56_gbps", IBV_RATE_56_GBPS},
    {"60_gbps", IBV_RATE_60_GBPS},
    {"80_gbps", IBV_RATE_80_GBPS},
    {"100_gbps", IBV_RATE_100_GBPS},
    {"112_gbps", IBV_RATE_112_GBPS},
    {"120_gbps", IBV_RATE_120_GBPS},
    {"168_gbps", IBV_RATE_168_GBPS},
    {"200_gbps", IBV_RATE_200_GBPS},
    {"300_gbps", IBV_RATE_300_GBPS},
    {"400_gbps", IBV_RATE_400_GBPS},
    {"600_gbps", IBV_RATE_600_GBPS},
    {"800_gbps", IBV_RATE_800_GBPS},
    {"1200_gbps", IBV_RATE_1200_GBPS},
    {0},
};

static int choose_source(struct rd_call *call, const struct rd_ports *ports,
                         const struct rd_path *path, struct ibv_ah_attr *attr)
{
    struct rd_gid_wish wish = {.port = attr->port_num, .family = rd_gid_family(&path->dgid)};
    const struct rd_gid_entry *entry = path->has_sgid_index
                                           ? rd_gid_at(ports, attr->port_num, path->sgid_index)
                                           : rd_gid_choose(ports, &wish, NULL);

    if (!entry && path->has_sgid_index)
        return rd_fail_param(call->error, "sgid_index", "Port %u of %s has no GID at index %u.",
                             attr->port_num, call->device->name, path->sgid_index);
    if (!entry || entry->index > UINT8_MAX)
        return rd_refuse_without_gid(call->device, attr->port_num, call->error);
    attr->is_global = true;
    attr->grh.sgid_index = entry->index;
    memcpy(attr->grh.dgid.raw, path->dgid.raw, sizeof(path->dgid.raw));
    return 0;
}

int rd_path_resolve(struct rd_call *call, const struct rd_path *path, uint8_t default_port,
                    struct ibv_ah_attr *attr)
{
    rd_assert_on_worker();
    g_autoptr(rd_ports) ports = NULL;

    *attr = (struct ibv_ah_attr){
        .grh = {.flow_label = path->class.flow_label,
                .hop_limit = path->class.hop_limit,
                .traffic_class = path->class.traffic_class},
        .dlid = path->dlid,
        .sl = path->class.sl,
        .src_path_bits = path->src_path_bits,
        .static_rate = path->class.static_rate,
        .port_num = path->has_port_num ? path->port_num : default_port,
    };

    int r = rd_check_port(call->device, attr->port_num, "port_num", call->error);

    if (r == 0)
        r = rd_device_ports(call->device, call->verbs, &ports);
    if (r != 0)
        return r;
    if (path->has_dgid)
        return choose_source(call, ports, path, attr);

    const struct ibv_port_attr *port = &ports->ports.items[attr->port_num - 1].attr;

    if (port->link_layer == IBV_LINK_LAYER_ETHERNET || (port->flags & IBV_QPF_GRH_REQUIRED))
        return rd_fail_param(call->error, "dgid", "Port %u of %s needs the peer's GID.",
                             attr->port_num, call->device->name);
    return path->dlid ? 0 : rd_fail_param(call->error, "dlid", "The path needs the peer's LID.");
}

void rd_path_from_verbs(const struct ibv_ah_attr *attr, struct rd_path *path)
{
    RD_SET(path, dlid, attr->dlid);
    RD_SET(path, port_num, attr->port_num);
    RD_SET(path, src_path_bits, attr->src_path_bits);
    RD_SET(&path->class, sl, attr->sl);
    RD_SET(&path->class, static_rate, attr->static_rate);
    if (!attr->is_global)
        return;
    path->has_dgid = true;
    memcpy(path->dgid.raw, attr->grh.dgid.raw, sizeof(path->dgid.raw));
    RD_SET(path, sgid_index, attr->grh.sgid_index);
    RD_SET(&path->class, traffic_class, attr->grh.traffic_class);
    RD_SET(&path->class, hop_limit, attr->grh.hop_limit);
    RD_SET(&path->class, flow_label, attr->grh.flow_label);
}

int rd_explain_unreachable(struct rd_call *call, int r, const struct ibv_ah_attr *attr)
{
    if (!attr->is_global || (r != -ETIMEDOUT && r != -ENETUNREACH && r != -EHOSTUNREACH))
        return r;
    rd_fail(call->error, -r, "%s cannot be reached from GID %u of port %u of %s.",
            rd_format_gid((const struct rd_gid *)attr->grh.dgid.raw).text, attr->grh.sgid_index,
            attr->port_num, call->device->name);
    return rd_error_hint(call->error, "Check that the peer answers a ping from that address.");
}
