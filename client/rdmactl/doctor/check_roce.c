/* SPDX-License-Identifier: MIT */
/* Whether a RoCE port's priorities, flow control and ARP settings work together. */
#include <inttypes.h>
#include <string.h>

#include "client/rdmactl/doctor/checks.h"
#include "client/rdmactl/doctor/qos.h"
#include "client/rdmactl/output/format.h"
#include "common/host/choice.h"

#define STORM_PERCENT 50
#define STRICT_RP_FILTER 1

static bool is_untagged(const struct exam_port *it)
{
    return g_strcmp0(netdev_of(it), it->port->netdev) == 0 ||
           g_strcmp0(netdev_of(it), it->port->bond.name) == 0;
}

/* Other drivers keep their trust mode where DCB does not show it. True if it found something. */
static bool check_trust(struct exam *exam, const struct exam_port *it, const struct link_qos *link)
{
    if (!link->pfc || link->pfc & 1 || link->dscp_map.count || !is_untagged(it) ||
        g_strcmp0(it->device->pci.driver, "mlx5_core") != 0)
        return false;
    find_on_port(exam, FINDING_qos_mismatch, it,
                 SAY("%s has PFC, but takes priorities from VLAN tags, and its RoCE packets have "
                     "none. So they are not lossless.",
                     link->netdev),
                 SAY("Have it trust DSCP: 'dcb app add dev %s dscp-prio 26:%d'.",
                     shell_word(link->netdev), g_bit_nth_lsf(link->pfc, -1)));
    return true;
}

static bool check_priority(struct exam *exam, const struct exam_port *it,
                           const struct link_qos *link)
{
    const struct port_reading *reading = it->reading;
    unsigned int tos = reading->has_forced_tos ? reading->forced_tos : reading->cm_tos;
    int better = lossless_tos(link);

    if (!has_dscp_pfc(link))
        return false;
    if (better < 0)
        find_on_port(exam, FINDING_qos_mismatch, it,
                     SAY("%s has PFC only on priorities to which no DSCP leads.", link->netdev),
                     SAY("Compare 'dcb pfc show dev %1$s' with 'dcb app show dev %1$s'.",
                         shell_word(link->netdev)));
    else if ((reading->has_forced_tos || reading->has_cm_tos) && !is_lossless(link, DSCP_OF(tos)))
        find_on_port(exam, FINDING_qos_mismatch, it,
                     SAY("%s type of service %u has DSCP %u. %s gives that priority %u, which has "
                         "no PFC.",
                         reading->has_forced_tos ? "The card's" : "rdma_cm's", tos, DSCP_OF(tos),
                         link->netdev, priority_of(link, DSCP_OF(tos))),
                     SAY("Write %d to %s, or move PFC to that priority, as the switches have it.",
                         better, reading->has_forced_tos ? "traffic_class" : "default_roce_tos"));
    else
        return false;
    return true;
}

static void check_storms(struct exam *exam, const struct exam_port *it, const struct link_qos *link)
{
    if (link->new_storms)
        find_on_port(exam, FINDING_pause_storm, it,
                     SAY("%s cannot take in packets, and keeps the switch paused.", link->netdev),
                     SAY("The host is not draining the card: look for PCIe errors in 'dmesg'."));
    else if (link->paused_percent >= STORM_PERCENT)
        find_on_port(exam, FINDING_pause_storm, it,
                     SAY("%s was paused for %u%% of the time.", link->netdev, link->paused_percent),
                     SAY("'ethtool -S %s' shows which side pauses. Find the slow receiver, and "
                         "check ECN and the switches' PFC watchdog.",
                         shell_word(link->netdev)));
    else if (link->storms)
        find_on_port(exam, FINDING_pause_storm_past, it,
                     SAY("%s has counted %" PRIu64 " pause storm events since it started.",
                         link->netdev, link->storms),
                     SAY("'dmesg' may tell when."));
}

/* A new string, or NULL if nothing is known. */
static char *describe_port_qos(const struct exam_port *it)
{
    GString *text = g_string_new(NULL);
    g_autofree char *first = NULL;

    RD_EACH (link, it->reading->links) {
        g_autofree char *own = describe_qos(link);

        if (own && g_strcmp0(own, first) != 0)
            g_string_append_printf(text, "%s%s", text->len ? " beside " : "", own);
        if (!first)
            first = g_steal_pointer(&own);
    }
    if (it->reading->has_forced_tos)
        g_string_append_printf(text, "%sclass %u for all QPs", text->len ? ", " : "",
                               it->reading->forced_tos);
    return g_string_free(text, text->len == 0);
}

static bool is_alike(const struct exam_port *one, const struct exam_port *other)
{
    return rd_port_is_active(other->port) && one->port->protocol == other->port->protocol &&
           rd_same_model(one->device, other->device) &&
           one->port->rate_mbps == other->port->rate_mbps && !one->gpu == !other->gpu;
}

/* rdma_cm's type of service can be compared only where configfs shows it. */
static bool has_other_tos(const struct port_reading *one, const struct port_reading *other)
{
    return one->has_cm_tos && other->has_cm_tos && one->cm_tos != other->cm_tos;
}

/* The odd ones out are blamed. With no majority, each is. */
static void compare_qos(struct exam *exam, const struct exam_port *it)
{
    g_autofree char *own = describe_port_qos(it);
    const struct exam_port *example = NULL;
    int balance = 0;

    EACH_PORT (other, exam) {
        if (!is_alike(it, other))
            continue;

        g_autofree char *theirs = describe_port_qos(other);
        bool differs = (own && theirs && !g_str_equal(own, theirs)) ||
                       has_other_tos(it->reading, other->reading);

        balance += differs ? -1 : 1;
        example = differs && !example ? other : example;
    }
    if (!example || balance > 0)
        return;

    g_autofree char *usual = describe_port_qos(example);

    find_on_port(exam, FINDING_qos_differs, it,
                 has_other_tos(it->reading, example->reading)
                     ? SAY("rdma_cm's type of service is %u here, and %u on %s/%u.",
                           it->reading->cm_tos, example->reading->cm_tos, example->device->name,
                           example->port->number)
                     : SAY("It has %s, while %s/%u has %s.", own, example->device->name,
                           example->port->number, usual),
                 SAY("Set all rails alike. These settings are lost at a reboot and when the "
                     "driver is loaded again."));
}

void check_qos(struct exam *exam, const struct exam_port *it)
{
    bool is_found = false;

    if (it->port->protocol != RD_PROTOCOL_ROCE)
        return;
    RD_EACH (link, it->reading->links) {
        is_found = is_found || check_trust(exam, it, link) || check_priority(exam, it, link);
        check_storms(exam, it, link);
    }
    if (!is_found && it->reading->cm_uses_v1 && it->gid && it->gid->is_v2)
        find_on_port(exam, FINDING_qos_mismatch, it,
                     SAY("rdma_cm uses RoCE v1 here, which has no DSCP and crosses no router."),
                     SAY("Write 'RoCE v2' to its default_roce_mode in configfs."));
    if (it->reading->links.count || it->reading->has_cm_tos || it->reading->has_forced_tos)
        compare_qos(exam, it);
}

static bool is_in_subnet(const struct rd_host_gid *gid, const struct rd_host_gid *subnet)
{
    size_t bytes = subnet->prefix_length / 8, bits = subnet->prefix_length % 8;

    return memcmp(gid->gid.raw, subnet->gid.raw, bytes) == 0 &&
           (!bits || (gid->gid.raw[bytes] ^ subnet->gid.raw[bytes]) >> (8 - bits) == 0);
}

/* NULL if the settings keep the interface's traffic to itself. */
static char *advise_on_arp(const struct arp_settings *arp, const char *netdev)
{
    if (!arp->arp_ignore && !(arp->arp_filter && arp->has_own_routes))
        return SAY("Put each port in its own subnet. Or set the sysctls arp_ignore=1 and "
                   "arp_announce=2 for %s, and give its address its own routing table with 'ip "
                   "rule add from ADDRESS table N'.",
                   netdev);
    if (arp->rp_filter == STRICT_RP_FILTER && !arp->has_own_routes)
        return SAY("Give its address its own routing table with 'ip rule add from ADDRESS table "
                   "N', or set the sysctl rp_filter=2 for %s.",
                   netdev);
    return NULL;
}

void check_shared_subnet(struct exam *exam, const struct exam_port *it)
{
    if (!it->reading->has_arp || !it->gid || !it->gid->prefix_length ||
        !rd_gid_is_ipv4(it->gid->gid.raw))
        return;
    EACH_PORT (other, exam) {
        if (!other->reading->has_arp || !other->gid || !rd_port_is_active(other->port) ||
            g_strcmp0(netdev_of(other), netdev_of(it)) == 0 || !is_in_subnet(other->gid, it->gid))
            continue;

        char *fix = advise_on_arp(&it->reading->arp, interface_word(netdev_of(it)));

        if (fix)
            find_on_port(exam, FINDING_ports_share_subnet, it,
                         SAY("It is in one IP subnet with %s/%u, and ARP does not keep them apart, "
                             "so a peer may send to the wrong port.",
                             other->device->name, other->port->number),
                         fix);
        return;
    }
}
