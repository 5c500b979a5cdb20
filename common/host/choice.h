/* SPDX-License-Identifier: MIT */
/* Which of a port's GIDs and partition keys to use. */
#pragma once

#include "common/host/facts.h"
#include "common/host/gid_rank.h"

/* RD_GID_NO_RANK if `gid` is NULL. */
enum rd_gid_rank rd_host_gid_rank(const struct rd_host_port *port, const struct rd_host_gid *gid);

/*
 * The best GID, or NULL. One of the caller's own namespace comes first, and a deprecated one after
 * the other routable ones. If `netdev` is not NULL and has GIDs, the choice is among those.
 */
const struct rd_host_gid *rd_choose_host_gid(const struct rd_host_port *port, const char *netdev);

#define RD_PKEY_FULL_MEMBER 0x8000

/*
 * The index of the first partition of which the port is a full member, since two limited members
 * cannot talk. Failing that, it is that of the first valid key, or 0. `keys` is the table in host
 * byte order.
 */
size_t rd_choose_pkey(const uint16_t *keys, size_t count);
