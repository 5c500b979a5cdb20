/* SPDX-License-Identifier: MIT */
/* Which GID to send from. */
#pragma once

#include "daemon/device/inventory.h"

enum rd_family {
    RD_ANY_FAMILY,
    RD_IPV4,
    RD_IPV6,
};

struct rd_gid_wish {
    uint32_t port;
    enum rd_family family;
    const char *netdev;           /* NULL: any */
    const char *preferred_netdev; /* its GIDs come first, if it has any; may be NULL */
};

/* NULL if no entry fits. `reason`, which may be NULL, gets a static sentence. */
const struct rd_gid_entry *rd_gid_choose(const struct rd_ports *ports,
                                         const struct rd_gid_wish *wish, const char **reason);

/* It borrows the entry's netdev. */
struct rd_host_gid rd_gid_as_fact(const struct rd_gid_entry *entry);

enum rd_family rd_gid_family(const struct rd_gid *gid);

/* Fails with EADDRNOTAVAIL, for a port where rd_gid_choose() found nothing. */
int rd_refuse_without_gid(const struct rd_device *device, uint32_t port, struct rd_error *error);
