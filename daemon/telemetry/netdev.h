/* SPDX-License-Identifier: MIT */
/* What an Ethernet port's network interface says about the link, beyond the port's own files. */
#pragma once

#include "common/host/facts.h"
#include "common/host/sample.h"

struct rd_netdev_sample {
    uint64_t ifindex; /* 0 if there is no interface */

    /* The physical link's downs if `counts_physical_downs`, and otherwise the carrier's. */
    uint64_t down_count;
    bool has_down_count, counts_physical_downs;

    /* The link's, or 0 if unknown. A bond has the rate of its working members, and no width. */
    uint32_t rate_mbps, lanes;

    /* The carrier's count and the port's state when the driver's statistics were last read. */
    uint64_t carrier_down_count;
    uint32_t state;
};

/*
 * Updates `sample`, which is zeroed or holds the previous reading. `folder` is such as
 * /sys/class/net/eth0, or NULL if the port has no interface. `facts` may be NULL. It can block.
 */
void rd_netdev_sample_update(struct rd_netdev_sample *sample, const char *folder,
                             const struct rd_sample *port, const struct rd_host_port *facts);
