/* SPDX-License-Identifier: MIT */
/* Header rewrites written as names and values. */
#pragma once

#include "daemon/mlx5/steering/match.h"

#define RD_MAX_REWRITE_STEPS 128

/* The fields that are one number. Each row: name, description, the device's name, bits. */
#define RD_REWRITABLE(F, X) \
    F(X, ether_type, "EtherType", PRM_HEADER_ETHERTYPE, 16) \
    F(X, vlan_id, "VLAN id of the first tag", PRM_HEADER_FIRST_VID, 12) \
    F(X, ip_dscp, "DSCP", PRM_HEADER_IP_DSCP, 6) \
    F(X, ip_ecn, "ECN bits", PRM_HEADER_IP_ECN, 2) \
    F(X, ip_ttl, "IPv4 TTL", PRM_HEADER_IP_TTL, 8) \
    F(X, ipv6_hoplimit, "IPv6 hop limit", PRM_HEADER_IPV6_HOPLIMIT, 8) \
    F(X, tcp_sport, "TCP source port", PRM_HEADER_TCP_SPORT, 16) \
    F(X, tcp_dport, "TCP destination port", PRM_HEADER_TCP_DPORT, 16) \
    F(X, tcp_flags, "TCP flags", PRM_HEADER_TCP_FLAGS, 9) \
    F(X, tcp_seq_num, "TCP sequence number", PRM_HEADER_TCP_SEQ_NUM, 32) \
    F(X, tcp_ack_num, "TCP acknowledgement number", PRM_HEADER_TCP_ACK_NUM, 32) \
    F(X, udp_sport, "UDP source port", PRM_HEADER_UDP_SPORT, 16) \
    F(X, udp_dport, "UDP destination port", PRM_HEADER_UDP_DPORT, 16) \
    F(X, gtpu_teid, "GTP-U tunnel id", PRM_HEADER_GTPU_TEID, 32) \
    F(X, metadata_reg_a, "Register A, on transmit", PRM_HEADER_REG_A, 32) \
    F(X, metadata_reg_b, "Register B, on receive", PRM_HEADER_REG_B, 32) \
    F(X, metadata_reg_c_0, "Register C0", PRM_HEADER_REG_C_0, 32) \
    F(X, metadata_reg_c_1, "Register C1", PRM_HEADER_REG_C_0 + 1, 32) \
    F(X, metadata_reg_c_2, "Register C2", PRM_HEADER_REG_C_0 + 2, 32) \
    F(X, metadata_reg_c_3, "Register C3", PRM_HEADER_REG_C_0 + 3, 32) \
    F(X, metadata_reg_c_4, "Register C4", PRM_HEADER_REG_C_0 + 4, 32) \
    F(X, metadata_reg_c_5, "Register C5", PRM_HEADER_REG_C_0 + 5, 32)

extern const struct rd_name rd_rewritable_fields[];

#define RD_SET_ROW(X, name, doc, header, bits) \
    X(U32, name, doc, .max = RD_MAX_OF_BITS(bits), .optional = true)
#define RD_HEADER_SET(X) \
    X(MAC, src_mac, "Source MAC address", .optional = true) \
    X(MAC, dst_mac, "Destination MAC address", .optional = true) \
    X(STRING, src_ip, "Source address, IPv4 or IPv6") \
    X(STRING, dst_ip, "Destination address, likewise") \
    RD_REWRITABLE(RD_SET_ROW, X)
RD_PARAMS(rd_header_set, RD_HEADER_SET);

#define RD_HEADER_ADD(X) \
    X(INT, ip_ttl, "IPv4 TTL") \
    X(INT, ipv6_hoplimit, "IPv6 hop limit") \
    X(INT, tcp_seq_num, "TCP sequence number") \
    X(INT, tcp_ack_num, "TCP acknowledgement number")
RD_PARAMS(rd_header_add, RD_HEADER_ADD);

#define RD_HEADER_COPY(X) \
    X(ENUM(rd_rewritable_fields), src, "Field to read", .required = true) \
    X(ENUM(rd_rewritable_fields), dst, "Field to write", .required = true) \
    X(U8, src_offset, "First bit to read, from the least significant", .max = 31) \
    X(U8, dst_offset, "First bit to write, likewise", .max = 31) \
    X(U8, length, "How many bits; by default as many as both fields have left", .min = 1, .max = 32)
RD_PARAMS(rd_header_copy, RD_HEADER_COPY);

#define RD_REWRITE(X) \
    X(LIST(STRUCT(rd_header_copy)), copy, "Bits to copy between fields; this comes first", \
      .when = "modify_header", .max = RD_MAX_REWRITE_STEPS) \
    X(STRUCT(rd_header_set), set, "New values of fields", .when = "modify_header") \
    X(STRUCT(rd_header_add), add, "What to add to fields; negative to subtract", \
      .when = "modify_header") \
    X(BYTES, raw_actions, "Last steps, of 8 bytes each, in the device's layout", \
      .when = "modify_header", .max = RD_MAX_REWRITE_STEPS * PRM_REWRITE_BYTES)
RD_PARAMS(rd_rewrite, RD_REWRITE);

/* Each step is big-endian. */
struct rd_rewrite_steps {
    uint64_t items[RD_MAX_REWRITE_STEPS];
    size_t count;
};

int rd_build_rewrite(const struct rd_rewrite *rewrite, struct rd_rewrite_steps *steps,
                     struct rd_error *error);

/* A step that sets or adds to the lowest `bits` of a field. */
uint64_t rd_rewrite_step(enum prm_rewrite_operation operation, unsigned header, unsigned bits,
                         uint32_t data);
