/* SPDX-License-Identifier: MIT */
/*
 * In switchdev mode the link of a virtual function or subfunction leads to the card's e-switch, and
 * stays up without a cable. The wire is at the uplink, which is a port of the representor.
 */
#pragma once

#include "common/host/facts.h"

/* Sets `uplink`, once the device has its role and its port numbers. */
void rd_uplink_find(const char *device_path, struct rd_host_device *device);

/* Takes the uplink's state and rate from its interface, if that is in this namespace. */
void rd_uplink_read_link(struct rd_host_port *port);

/* The uplink that a virtual function or subfunction is behind, or NULL. */
const struct rd_host_port *rd_uplink_of(const struct rd_host *host,
                                        const struct rd_host_device *device);

/* Once all are read to RD_DEPTH_LINKS: gives each function its uplink's rate, and is_cut_off. */
void rd_host_follow_uplinks(struct rd_host *host);
