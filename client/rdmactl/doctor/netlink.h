/* SPDX-License-Identifier: MIT */
/* What rtnetlink says about an interface's DCB, and about routing rules. */
#pragma once

#include "client/rdmactl/doctor/facts.h"

struct nlmsghdr;

/* Fills in pfc and dscp_map. Returns a negative errno: -EOPNOTSUPP if the driver has no DCB. */
int netlink_read_dcb(struct link_qos *link);

/* The same from the kernel's answer to DCB_CMD_IEEE_GET. */
void netlink_parse_dcb(const struct nlmsghdr *answer, struct link_qos *link);

/* Whether a rule picks a routing table for packets from this IPv4 address. */
enum rd_answer netlink_has_source_rule(const uint8_t address[4]);
