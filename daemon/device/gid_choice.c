/* SPDX-License-Identifier: MIT */
/* Choosing the best-ranked GID that fits. */
#include "daemon/device/gid_choice.h"

#include "common/host/choice.h"
#include "daemon/device/device.h"

enum rd_family rd_gid_family(const struct rd_gid *gid)
{
    return rd_gid_is_ipv4(gid->raw) ? RD_IPV4 : RD_IPV6;
}

struct rd_host_gid rd_gid_as_fact(const struct rd_gid_entry *entry)
{
    return (struct rd_host_gid){
        .index = entry->index,
        .gid = entry->gid,
        .is_v2 = entry->type == IBV_GID_TYPE_ROCE_V2,
        .netdev = entry->netdev,
        .is_foreign = entry->foreign,
        .is_deprecated = entry->deprecated,
    };
}

static bool fits(const struct rd_gid_entry *entry, const struct rd_gid_wish *wish)
{
    return entry->port == wish->port &&
           (wish->family == RD_ANY_FAMILY || wish->family == rd_gid_family(&entry->gid)) &&
           (!wish->netdev || g_strcmp0(wish->netdev, entry->netdev) == 0);
}

const struct rd_gid_entry *rd_gid_choose(const struct rd_ports *ports,
                                         const struct rd_gid_wish *wish, const char **reason)
{
    g_autofree struct rd_host_gid *borrowed = g_new(struct rd_host_gid, ports->gids.count);
    struct rd_host_port port = {.gids.items = borrowed};

    RD_EACH (entry, ports->gids) {
        if (!fits(entry, wish))
            continue;
        port.protocol = entry->type == IBV_GID_TYPE_IB ? RD_PROTOCOL_INFINIBAND : RD_PROTOCOL_ROCE;
        borrowed[port.gids.count++] = rd_gid_as_fact(entry);
    }

    const struct rd_host_gid *best = rd_choose_host_gid(&port, wish->preferred_netdev);

    if (best && reason)
        *reason = rd_gid_rank_reason(rd_host_gid_rank(&port, best));
    return best ? rd_gid_at(ports, wish->port, best->index) : NULL;
}

int rd_refuse_without_gid(const struct rd_device *device, uint32_t port, struct rd_error *error)
{
    rd_fail(error, EADDRNOTAVAIL, "Port %u of %s has no GID that fits.", port, device->name);
    return rd_error_hint(error, "On RoCE, each IP address of the port's interface gives it one.");
}
