/* SPDX-License-Identifier: MIT */
/* The settings `expect` and `ignore`, which say what a good node is, and what they match. */
#pragma once

#include "common/host/facts.h"
#include "protocol/error.h"

/* No card's link is slower, so a smaller number is one of Gbit/s that lacks its unit. */
#define RD_LEAST_RATE_MBPS 1000

#define RD_PORT_MATCH(X) \
    X(STRING, name, "The device's name, as a glob", .min = 1) \
    X(STRING, pci_address, "Its PCI address, as a glob", .min = 1) \
    X(STRING, netdev, "The port's interface or one above it, as a glob", .min = 1) \
    X(STRING, driver, "The kernel's driver, such as mlx5_core, as a glob", .min = 1) \
    X(STRING, link_layer, "infiniband or ethernet, as a glob", .min = 1) \
    X(ENUM(rd_device_roles), role, "The device's role; in `expect` it is card by default") \
    X(RATE, rate, "The port's rate, exactly", .unit = "Mbit/s")
RD_PARAMS(rd_port_match, RD_PORT_MATCH);

#define RD_EXPECTATION(X) \
    X(STRUCT(rd_port_match), match, "Which ports it is about; by default those of all cards") \
    X(U32, count, "How many of them must work; by default all, and at least one", .min = 1) \
    X(RATE, min_rate, "The least rate of each", .unit = "Mbit/s") \
    X(MTU, mtu, "The least RDMA MTU of each") \
    X(BOOL, routable, "Whether each RoCE port must have a routable RoCE v2 address")
RD_PARAMS(rd_expectation, RD_EXPECTATION);

/* Settings take these rows in with INLINE(rd_good_node), and then call rd_good_node_check(). */
#define RD_GOOD_NODE(X) \
    X(LIST(STRUCT(rd_expectation)), expect, "The ports that this host must have", .max = 256) \
    X(LIST(STRUCT(rd_port_match)), ignore, "Devices that are never opened or read", .max = 256)
RD_PARAMS(rd_good_node, RD_GOOD_NODE);

/* Refuses what decodes but cannot be meant. The error has its field, for rd_document_locate(). */
int rd_good_node_check(const struct rd_good_node *node, struct rd_error *error);

/* Everything but the rate, which a port loses with its link. `port` may be NULL. */
bool rd_match_names(const struct rd_port_match *match, const struct rd_host_device *device,
                    const struct rd_host_port *port);

/* A bond has both the rate that it carries and the one that its port reports. */
bool rd_match_rate(const struct rd_port_match *match, const struct rd_host_port *port);

/* In the following, `node` may be NULL. */

/* Whether what has been read so far matches `ignore`. One port that matches is enough. */
bool rd_is_ignored(const struct rd_good_node *node, const struct rd_host_device *device);

/* How far the device must be read to tell that, given what has been read. */
enum rd_depth rd_ignore_depth(const struct rd_good_node *node, const struct rd_host_device *device);

/* Whether an expectation names this role. */
bool rd_expects_role(const struct rd_good_node *node, enum rd_device_role role);
