/* SPDX-License-Identifier: MIT */
/* Turns a match into flow specs. */
#include "daemon/verbs/flow_match.h"

#include "protocol/format.h"

#include <arpa/inet.h>
#include <net/ethernet.h>
#include <string.h>

#define VLAN_ID_MASK 0x0fff
#define VLAN_PRIORITY_SHIFT 13
#define DSCP_SHIFT 2

/* All zeroes matches anything. */
struct address {
    uint8_t value[sizeof(struct in6_addr)], mask[sizeof(struct in6_addr)];
    int family;
};

static size_t length_of(int family)
{
    if (family == AF_PACKET)
        return ETH_ALEN;
    return family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);
}

static bool parse_bytes(const char *text, int family, uint8_t *bytes)
{
    if (family == AF_PACKET)
        return rd_parse_mac(text, (struct rd_mac *)bytes);
    return inet_pton(family, text, bytes) == 1;
}

/* ADDRESS, ADDRESS/LENGTH or ADDRESS/MASK. */
static bool parse_address(const char *text, int family, struct address *address)
{
    g_auto(GStrv) parts = g_strsplit(text, "/", 2);
    guint64 bits = length_of(family) * CHAR_BIT;

    *address = (struct address){.family = family};
    if (!parts[0] || !parse_bytes(parts[0], family, address->value))
        return false;
    if (!parts[1] || g_ascii_string_to_unsigned(parts[1], 10, 0, bits, &bits, NULL)) {
        for (size_t bit = 0; bit < bits; bit++)
            address->mask[bit / CHAR_BIT] |= 0x80 >> (bit % CHAR_BIT);
    } else if (!parse_bytes(parts[1], family, address->mask)) {
        return false;
    }
    /* The kernel refuses a value with bits outside its mask. */
    for (size_t i = 0; i < sizeof(address->value); i++)
        address->value[i] &= address->mask[i];
    return true;
}

static int read_mac(const char *text, const char *field, struct address *mac,
                    struct rd_error *error)
{
    if (!text || parse_address(text, AF_PACKET, mac))
        return 0;
    return rd_fail_param(error, field,
                         "\"%s\" must be like 02:00:5e:10:00:01 or 01:00:5e:00:00:00/24.", field);
}

static int read_ip(const char *text, const char *field, struct address *ip, struct rd_error *error)
{
    if (!text || parse_address(text, AF_INET, ip) || parse_address(text, AF_INET6, ip))
        return 0;
    return rd_fail_param(error, field, "\"%s\" must be like 10.0.0.1, 10.0.0.0/24 or fd00::/64.",
                         field);
}

void rd_flow_rule_add(struct rd_flow_rule *rule, const void *spec, size_t size)
{
    g_assert(rule->attr.size + size <= sizeof(*rule));
    memcpy((uint8_t *)rule + rule->attr.size, spec, size);
    rule->attr.size += size;
    rule->attr.num_of_specs++;
}

static void put(void *value, void *mask, const struct address *address, size_t length)
{
    memcpy(value, address->value, length);
    memcpy(mask, address->mask, length);
}

static int add_ethernet(struct rd_flow_rule *rule, const struct rd_flow_match *m,
                        struct rd_error *error)
{
    struct address dst = {0}, src = {0};
    struct ibv_flow_spec_eth spec = {
        .type = IBV_FLOW_SPEC_ETH,
        .size = sizeof(spec),
        .val.ether_type = htons(m->ether_type),
        .mask.ether_type = m->has_ether_type ? UINT16_MAX : 0,
        .val.vlan_tag = htons(m->vlan_priority << VLAN_PRIORITY_SHIFT | m->vlan_id),
        .mask.vlan_tag = htons((m->has_vlan_priority ? 7 << VLAN_PRIORITY_SHIFT : 0) |
                               (m->has_vlan_id ? VLAN_ID_MASK : 0)),
    };

    if (read_mac(m->dst_mac, "match.dst_mac", &dst, error) < 0 ||
        read_mac(m->src_mac, "match.src_mac", &src, error) < 0)
        return -EINVAL;
    put(spec.val.dst_mac, spec.mask.dst_mac, &dst, ETH_ALEN);
    put(spec.val.src_mac, spec.mask.src_mac, &src, ETH_ALEN);
    rd_flow_rule_add(rule, &spec, sizeof(spec));
    return 0;
}

static uint8_t protocol_mask(const struct rd_flow_match *m)
{
    return m->has_ip_protocol ? UINT8_MAX : 0;
}

static uint8_t dscp_mask(const struct rd_flow_match *m)
{
    return m->has_ip_dscp ? (uint8_t)(UINT8_MAX << DSCP_SHIFT) : 0;
}

static void add_ipv4(struct rd_flow_rule *rule, const struct rd_flow_match *m,
                     const struct address *dst, const struct address *src)
{
    struct ibv_flow_spec_ipv4_ext spec = {
        .type = IBV_FLOW_SPEC_IPV4_EXT,
        .size = sizeof(spec),
        .val = {.proto = m->ip_protocol, .tos = m->ip_dscp << DSCP_SHIFT},
        .mask = {.proto = protocol_mask(m), .tos = dscp_mask(m)},
    };

    put(&spec.val.dst_ip, &spec.mask.dst_ip, dst, sizeof(struct in_addr));
    put(&spec.val.src_ip, &spec.mask.src_ip, src, sizeof(struct in_addr));
    rd_flow_rule_add(rule, &spec, sizeof(spec));
}

static void add_ipv6(struct rd_flow_rule *rule, const struct rd_flow_match *m,
                     const struct address *dst, const struct address *src)
{
    struct ibv_flow_spec_ipv6 spec;

    /* The library passes the padding on, and the kernel wants it zero. */
    memset(&spec, 0, sizeof(spec));
    spec.type = IBV_FLOW_SPEC_IPV6;
    spec.size = sizeof(spec);
    spec.val.next_hdr = m->ip_protocol;
    spec.mask.next_hdr = protocol_mask(m);
    spec.val.traffic_class = m->ip_dscp << DSCP_SHIFT;
    spec.mask.traffic_class = dscp_mask(m);
    put(spec.val.dst_ip, spec.mask.dst_ip, dst, sizeof(struct in6_addr));
    put(spec.val.src_ip, spec.mask.src_ip, src, sizeof(struct in6_addr));
    rd_flow_rule_add(rule, &spec, sizeof(spec));
}

static bool has_tcp(const struct rd_flow_match *m)
{
    return m->has_tcp_dport || m->has_tcp_sport;
}

static bool has_udp(const struct rd_flow_match *m)
{
    return m->has_udp_dport || m->has_udp_sport;
}

static bool has_ip(const struct rd_flow_match *m)
{
    return m->has_ip_version || m->dst_ip || m->src_ip || m->has_ip_protocol || m->has_ip_dscp;
}

/* Whether anything in the match says that the packet has this version of IP. */
static bool implies(const struct rd_flow_match *m, const struct address *dst,
                    const struct address *src, int family)
{
    return dst->family == family || src->family == family ||
           m->ip_version == (family == AF_INET ? 4 : 6) ||
           m->ether_type == (family == AF_INET ? ETHERTYPE_IP : ETHERTYPE_IPV6);
}

static int add_ip(struct rd_flow_rule *rule, const struct rd_flow_match *m, struct rd_error *error)
{
    struct address dst = {0}, src = {0};

    if (read_ip(m->dst_ip, "match.dst_ip", &dst, error) < 0 ||
        read_ip(m->src_ip, "match.src_ip", &src, error) < 0)
        return -EINVAL;
    if (m->has_ip_version && m->ip_version != 4 && m->ip_version != 6)
        return rd_fail_param(error, "match.ip_version", "\"match.ip_version\" must be 4 or 6.");
    if (!implies(m, &dst, &src, AF_INET6))
        add_ipv4(rule, m, &dst, &src);
    else if (!implies(m, &dst, &src, AF_INET))
        add_ipv6(rule, m, &dst, &src);
    else
        return rd_fail_param(error, "match", "\"match\" asks for both IPv4 and IPv6.");
    return 0;
}

static void add_ports(struct rd_flow_rule *rule, const struct rd_flow_match *m)
{
    struct ibv_flow_spec_tcp_udp spec = {
        .type = has_tcp(m) ? IBV_FLOW_SPEC_TCP : IBV_FLOW_SPEC_UDP,
        .size = sizeof(spec),
        .val = {htons(m->tcp_dport | m->udp_dport), htons(m->tcp_sport | m->udp_sport)},
        .mask = {m->has_tcp_dport || m->has_udp_dport ? UINT16_MAX : 0,
                 m->has_tcp_sport || m->has_udp_sport ? UINT16_MAX : 0},
    };

    rd_flow_rule_add(rule, &spec, sizeof(spec));
}

static int check_layers(const struct rd_flow_match *m, struct rd_error *error)
{
    bool has_ports = has_tcp(m) || has_udp(m);

    if (has_tcp(m) && has_udp(m))
        return rd_fail_param(error, "match", "\"match\" asks for both TCP and UDP.");
    if (has_ports && m->has_ip_protocol &&
        m->ip_protocol != (has_tcp(m) ? IPPROTO_TCP : IPPROTO_UDP))
        return rd_fail_param(error, "match.ip_protocol",
                             "\"match.ip_protocol\" is not the protocol of the ports.");
    if ((has_ports || has_ip(m)) && m->has_ether_type && m->ether_type != ETHERTYPE_IP &&
        m->ether_type != ETHERTYPE_IPV6)
        return rd_fail_param(error, "match.ether_type",
                             "\"match.ether_type\" is not IP, which the other fields need.");
    return 0;
}

int rd_flow_rule_add_match(struct rd_flow_rule *rule, const struct rd_flow_match *match,
                           struct rd_error *error)
{
    int r = check_layers(match, error);

    if (r == 0)
        r = add_ethernet(rule, match, error);
    if (r == 0 && has_ip(match))
        r = add_ip(rule, match, error);
    if (r == 0 && (has_tcp(match) || has_udp(match)))
        add_ports(rule, match);
    return r;
}
