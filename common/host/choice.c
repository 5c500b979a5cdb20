/* SPDX-License-Identifier: MIT */
/* Which of a port's GIDs and partition keys to use. */
#include "common/host/choice.h"

enum rd_gid_rank rd_host_gid_rank(const struct rd_host_port *port, const struct rd_host_gid *gid)
{
    if (!gid)
        return RD_GID_NO_RANK;
    return port->protocol == RD_PROTOCOL_ROCE ? rd_roce_gid_rank(gid->gid.raw, gid->is_v2)
                                              : RD_GID_NATIVE;
}

/* The least is the best. Each term outweighs all that follow it. */
static unsigned int cost_of(const struct rd_host_port *port, const struct rd_host_gid *gid,
                            const char *netdev)
{
    enum rd_gid_rank rank = rd_host_gid_rank(port, gid);
    unsigned int is_elsewhere = netdev && g_strcmp0(gid->netdev, netdev) != 0;
    unsigned int is_unroutable = rank > RD_GID_ROUTABLE_IPV6;

    return is_elsewhere << 7 | (unsigned int)gid->is_foreign << 6 | is_unroutable << 5 |
           (unsigned int)gid->is_deprecated << 4 | rank;
}

const struct rd_host_gid *rd_choose_host_gid(const struct rd_host_port *port, const char *netdev)
{
    const struct rd_host_gid *best = NULL;

    RD_EACH (gid, port->gids) {
        if (!best || cost_of(port, gid, netdev) < cost_of(port, best, netdev))
            best = gid;
    }
    return best;
}

size_t rd_choose_pkey(const uint16_t *keys, size_t count)
{
    size_t first_valid = count;

    for (size_t i = 0; i < count; i++) {
        if (!(keys[i] & ~RD_PKEY_FULL_MEMBER))
            continue;
        if (keys[i] & RD_PKEY_FULL_MEMBER)
            return i;
        first_valid = MIN(first_valid, i);
    }
    return first_valid < count ? first_valid : 0;
}
