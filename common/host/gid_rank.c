/* SPDX-License-Identifier: MIT */
/* How good a GID is to send from. */
#include "common/host/gid_rank.h"

#include <string.h>

bool rd_gid_is_ipv4(const uint8_t gid[16])
{
    static const uint8_t mapped[12] = {[10] = 0xff, [11] = 0xff};

    return memcmp(gid, mapped, sizeof(mapped)) == 0;
}

static bool is_link_local(const uint8_t gid[16])
{
    if (rd_gid_is_ipv4(gid))
        return gid[12] == 169 && gid[13] == 254;
    return gid[0] == 0xfe && (gid[1] & 0xc0) == 0x80;
}

enum rd_gid_rank rd_roce_gid_rank(const uint8_t gid[16], bool is_v2)
{
    if (is_link_local(gid))
        return is_v2 ? RD_GID_LINK_LOCAL_V2 : RD_GID_LINK_LOCAL_V1;
    if (!is_v2)
        return RD_GID_ADDRESSED_V1;
    return rd_gid_is_ipv4(gid) ? RD_GID_ROUTABLE_IPV4 : RD_GID_ROUTABLE_IPV6;
}

const char *rd_gid_rank_reason(enum rd_gid_rank rank)
{
    static const char *const reasons[] = {
        [RD_GID_NATIVE] = "It is the port's own GID.",
        [RD_GID_ROUTABLE_IPV4] = "It is RoCE v2 with a routable IPv4 address.",
        [RD_GID_ROUTABLE_IPV6] = "It is RoCE v2 with a routable IPv6 address.",
        [RD_GID_ADDRESSED_V1] =
            "It has an IP address, but only for RoCE v1, which does not cross routers.",
        [RD_GID_LINK_LOCAL_V2] = "It is RoCE v2, but link-local: the port has no routable address.",
        [RD_GID_LINK_LOCAL_V1] = "It is link-local RoCE v1: the port has nothing better.",
        [RD_GID_NO_RANK] = "The port has no GID.",
    };

    return reasons[rank];
}
