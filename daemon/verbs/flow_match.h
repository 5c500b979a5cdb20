/* SPDX-License-Identifier: MIT */
/* What a flow matches, as people write it, and as the verbs want it. */
#pragma once

#include "protocol/error.h"

#include <infiniband/verbs.h>

#define RD_FLOW_MATCH(X) \
    X(STRING, dst_mac, "Destination MAC address; \"/\" and a mask or a prefix length may follow") \
    X(STRING, src_mac, "Source MAC address, likewise") \
    X(U16, ether_type, "EtherType, after any VLAN tag", .hex = true) \
    X(U16, vlan_id, "VLAN", .max = 4095) \
    X(U8, vlan_priority, "Priority in the VLAN tag", .max = 7) \
    X(U8, ip_version, "4 or 6; by default that of the addresses or the EtherType, else 4", \
      .min = 4, .max = 6) \
    X(STRING, dst_ip, "Destination IPv4 or IPv6 address, or a network such as 10.0.0.0/24") \
    X(STRING, src_ip, "Source address or network") \
    X(U8, ip_protocol, "IP protocol number") \
    X(U8, ip_dscp, "Differentiated services code point", .max = 63) \
    X(U16, tcp_dport, "TCP destination port") \
    X(U16, tcp_sport, "TCP source port") \
    X(U16, udp_dport, "UDP destination port") \
    X(U16, udp_sport, "UDP source port")
RD_PARAMS(rd_flow_match, RD_FLOW_MATCH);

/* An ibv_flow_attr, and the specs that follow it with no gaps. */
struct rd_flow_rule {
    struct ibv_flow_attr attr;
    /* Three layers, and an action. */
    uint8_t specs[4 * sizeof(struct ibv_flow_spec)];
};

void rd_flow_rule_add(struct rd_flow_rule *rule, const void *spec, size_t size);

/* Adds a spec for each layer. Refuses what cannot be read, and what no packet could match. */
int rd_flow_rule_add_match(struct rd_flow_rule *rule, const struct rd_flow_match *match,
                           struct rd_error *error);
