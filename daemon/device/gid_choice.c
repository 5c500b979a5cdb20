/* SPDX-License-Identifier: MIT */
/* Choosing the best-ranked GID that fits. */
#include "daemon/device/gid_choice.h"

#include "common/host/gid_rank.h"
#include "daemon/device/device.h"

enum rd_family rd_gid_family(const struct rd_gid *gid)
{
    return rd_gid_is_ipv4(gid->raw) ? RD_IPV4 : RD_IPV6;
}

static enum rd_gid_rank rank_of(const struct rd_gid_entry *entry)
{
    if (entry->type == IBV_GID_TYPE_IB)
        return RD_GID_NATIVE;
    return rd_roce_gid_rank(entry->gid.raw, entry->type == IBV_GID_TYPE_ROCE_V2);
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
    const struct rd_gid_entry *best = NULL;
    enum rd_gid_rank best_rank = RD_GID_NO_RANK;

    RD_EACH (entry, ports->gids) {
        if (fits(entry, wish) && rank_of(entry) < best_rank) {
            best = entry;
            best_rank = rank_of(entry);
        }
    }
    if (best && reason)
        *reason = rd_gid_rank_reason(best_rank);
    return best;
}

int rd_refuse_without_gid(const struct rd_device *device, uint32_t port, struct rd_error *error)
{
    rd_fail(error, EADDRNOTAVAIL, "Port %u of %s has no GID that fits.", port, device->name);
    return rd_error_hint(error, "On RoCE, each IP address of the port's interface gives it one.");
}
