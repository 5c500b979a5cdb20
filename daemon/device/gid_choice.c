/* SPDX-License-Identifier: MIT */
/* Which GID to send from. An entry's index says nothing about it: only its address and type do. */
#include "daemon/device/gid_choice.h"

#include "daemon/device/device.h"

#include <string.h>

/* The best comes first. */
enum rank {
    NATIVE,
    ROUTABLE_IPV4,
    ROUTABLE_IPV6,
    ADDRESSED_V1,
    LINK_LOCAL_V2,
    LINK_LOCAL_V1,
    NO_RANK,
};

static const char *const reasons[] = {
    [NATIVE] = "It is the port's own GID.",
    [ROUTABLE_IPV4] = "It is RoCE v2 with a routable IPv4 address.",
    [ROUTABLE_IPV6] = "It is RoCE v2 with a routable IPv6 address.",
    [ADDRESSED_V1] = "It has an IP address, but only for RoCE v1, which does not cross routers.",
    [LINK_LOCAL_V2] = "It is RoCE v2, but link-local: the port has no routable address.",
    [LINK_LOCAL_V1] = "It is link-local RoCE v1: the port has nothing better.",
};

enum rd_family rd_gid_family(const struct rd_gid *gid)
{
    static const uint8_t mapped[12] = {[10] = 0xff, [11] = 0xff};

    return memcmp(gid->raw, mapped, sizeof(mapped)) == 0 ? RD_IPV4 : RD_IPV6;
}

static bool is_link_local(const struct rd_gid *gid)
{
    if (rd_gid_family(gid) == RD_IPV4)
        return gid->raw[12] == 169 && gid->raw[13] == 254;
    return gid->raw[0] == 0xfe && (gid->raw[1] & 0xc0) == 0x80;
}

static enum rank rank_of(const struct rd_gid_entry *entry)
{
    bool is_v2 = entry->type == IBV_GID_TYPE_ROCE_V2;

    if (entry->type == IBV_GID_TYPE_IB)
        return NATIVE;
    if (is_link_local(&entry->gid))
        return is_v2 ? LINK_LOCAL_V2 : LINK_LOCAL_V1;
    if (!is_v2)
        return ADDRESSED_V1;
    return rd_gid_family(&entry->gid) == RD_IPV4 ? ROUTABLE_IPV4 : ROUTABLE_IPV6;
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
    enum rank best_rank = NO_RANK;

    RD_EACH (entry, ports->gids) {
        if (fits(entry, wish) && rank_of(entry) < best_rank) {
            best = entry;
            best_rank = rank_of(entry);
        }
    }
    if (best && reason)
        *reason = reasons[best_rank];
    return best;
}

int rd_refuse_without_gid(const struct rd_device *device, uint32_t port, struct rd_error *error)
{
    rd_fail(error, EADDRNOTAVAIL, "Port %u of %s has no GID that fits.", port, device->name);
    return rd_error_hint(error, "On RoCE, each IP address of the port's interface gives it one.");
}
