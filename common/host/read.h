/* SPDX-License-Identifier: MIT */
/*
 * Reads the facts from sysfs. Nothing here opens a device, keeps state or fails: what cannot be
 * read is among the unknowns. Any thread may call it, but from RD_DEPTH_LINKS on it can block for
 * as long as a driver waits for its firmware.
 */
#pragma once

#include "common/host/expect.h"

/*
 * Reads a device down to `depth`, going on from where an earlier call stopped. At first `device` is
 * zeroed but for its name, which it owns. As soon as what has been read shows that `node` ignores
 * the device, it sets is_ignored and reads no more. That may take a greater depth than was asked
 * for: rd_ignore_depth(). `node` may be NULL.
 */
void rd_host_device_read(struct rd_host_device *device, enum rd_depth depth,
                         const struct rd_good_node *node);

/* Reads the state and rate of one more port of a representor. */
void rd_host_port_read_link(struct rd_host_device *device, struct rd_host_port *port);

/*
 * Fills the zeroed `host`. Cards and uplinks are read to `depth`, and so are devices of another
 * role if an expectation names it or jobs use it. The rest are read only as far as their role, so
 * the cost grows with the cards. It also calls rd_host_read_bus().
 */
void rd_host_read(struct rd_host *host, enum rd_depth depth, const struct rd_good_node *node);

/* For a caller that reads the devices one by one: lists them, with only their names. */
void rd_host_list_devices(struct rd_host *host);

/* Once the devices have their roles: finds the GPUs, and the cards that have no RDMA device. */
void rd_host_read_bus(struct rd_host *host, const struct rd_good_node *node);
