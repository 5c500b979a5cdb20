/* SPDX-License-Identifier: MIT */
/* The network interfaces of a port, as the caller's network namespace sees them. */
#include "common/host/interfaces.h"

#include "common/host/links.h"
#include "common/host/sysfs.h"
#include "protocol/value.h"

#include <errno.h>
#include <ifaddrs.h>
#include <linux/if_addr.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <netinet/in.h>
#include <string.h>

#define MAX_UPPERS 4096
#define MAX_MEMBERS 256
#define IPV4_AT 12 /* where a GID has it */

static bool add_upper(struct rd_host_port *port, const char *name)
{
    if (!name || g_strcmp0(port->netdev, name) == 0 || port->uppers.count == MAX_UPPERS)
        return false;
    RD_EACH (upper, port->uppers) {
        if (g_str_equal(*upper, name))
            return false;
    }
    *RD_LIST_APPEND(port->uppers) = g_strdup(name);
    return true;
}

static void add_uppers_of(struct rd_host_port *port, const char *name)
{
    g_autofree char *folder = rd_sysfs_path("class/net/%s", name);
    g_autofree char *master = rd_link_target(folder, "master");
    g_autoptr(GPtrArray) entries = rd_folder_names(folder, NULL);

    add_upper(port, master);
    for (guint i = 0; i < entries->len; i++) {
        if (g_str_has_prefix(entries->pdata[i], "upper_"))
            add_upper(port, (char *)entries->pdata[i] + strlen("upper_"));
    }
}

static void find_bond(struct rd_host_port *port, const char *name)
{
    g_autofree char *folder = rd_sysfs_path("class/net/%s", name);

    if (port->bond.name || !rd_path_exists(folder, "bonding"))
        return;

    g_autoptr(GPtrArray) entries = rd_folder_names(folder, NULL);

    port->bond.name = g_strdup(name);
    for (guint i = 0; i < entries->len && port->bond.members.count < MAX_MEMBERS; i++) {
        if (g_str_has_prefix(entries->pdata[i], "lower_"))
            RD_LIST_APPEND(port->bond.members)->name =
                g_strdup((char *)entries->pdata[i] + strlen("lower_"));
    }
}

static void read_names(const char *device_path, uint32_t function_port, struct rd_host_port *port)
{
    g_autoptr(GPtrArray) netdevs = rd_netdevs_of(device_path, function_port);

    port->netdev = netdevs->len ? g_strdup(netdevs->pdata[0]) : NULL;
    for (guint i = 1; i < netdevs->len; i++)
        add_upper(port, netdevs->pdata[i]);
    if (port->netdev)
        add_uppers_of(port, port->netdev);
    for (size_t i = 0; i < port->uppers.count; i++)
        add_uppers_of(port, port->uppers.items[i]);

    /* A bond is the device's only if the GIDs are on it: else each member keeps its own device. */
    bool is_on_member = false;

    RD_EACH (gid, port->gids) {
        add_upper(port, gid->netdev);
        is_on_member = is_on_member || (gid->netdev && g_strcmp0(gid->netdev, port->netdev) == 0);
    }
    if (port->protocol != RD_PROTOCOL_ROCE)
        return;
    if (port->netdev)
        find_bond(port, port->netdev);
    for (size_t i = 0; i < port->uppers.count && !is_on_member; i++)
        find_bond(port, port->uppers.items[i]);
}

void rd_interfaces_read_names(const char *device_path, struct rd_host_port *port)
{
    read_names(device_path, port->number, port);
}

void rd_interfaces_read_uplink_names(const char *device_path, struct rd_host_port *port)
{
    read_names(device_path, 1, port);
}

static uint8_t count_bits(const void *mask, size_t length)
{
    int count = 0;

    for (size_t i = 0; i < length; i++)
        count += __builtin_popcount(((const uint8_t *)mask)[i]);
    return count;
}

/* Notes the prefix length too. A port's first GIDs come from its MAC, with or without IPv6. */
static bool is_address_of(const struct ifaddrs *entry, struct rd_host_gid *gid)
{
    const uint8_t *raw = gid->gid.raw;
    const struct sockaddr_in *four = (void *)entry->ifa_addr, *mask4 = (void *)entry->ifa_netmask;
    const struct sockaddr_in6 *six = (void *)entry->ifa_addr, *mask6 = (void *)entry->ifa_netmask;
    const struct sockaddr_ll *link = (void *)entry->ifa_addr;
    int family = entry->ifa_addr ? entry->ifa_addr->sa_family : AF_UNSPEC;

    if (family == AF_PACKET)
        return raw[0] == 0xfe && raw[1] == 0x80 && memcmp(raw + 13, link->sll_addr + 3, 3) == 0;
    if (family == AF_INET && raw[0] == 0 && memcmp(raw + IPV4_AT, &four->sin_addr, 4) == 0)
        gid->prefix_length = IPV4_AT * 8 + count_bits(&mask4->sin_addr, 4);
    else if (family == AF_INET6 && memcmp(raw, &six->sin6_addr, 16) == 0)
        gid->prefix_length = count_bits(&mask6->sin6_addr, 16);
    else
        return false;
    return true;
}

/* The name alone proves nothing: a pod's eth0 is not the host's. IPv4 adds labels, as in eth0:1. */
static bool is_in_namespace(const struct ifaddrs *all, struct rd_host_gid *gid)
{
    size_t length = strlen(gid->netdev);

    for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next) {
        if (strcspn(entry->ifa_name, ":") == length &&
            strncmp(entry->ifa_name, gid->netdev, length) == 0 && is_address_of(entry, gid))
            return true;
    }
    return false;
}

/* A line has the address in 32 digits, and then its interface, prefix length, scope and flags. */
static bool is_deprecated(const char *table, const struct rd_host_gid *gid)
{
    g_autoptr(GString) digits = g_string_new(NULL);

    for (size_t i = 0; i < sizeof(gid->gid.raw); i++)
        g_string_append_printf(digits, "%02x", gid->gid.raw[i]);

    char *at = table ? strstr(table, digits->str) : NULL;
    uint64_t flags = 0;

    if (at)
        at += digits->len;
    for (int column = 0; at && column < 4; column++)
        flags = g_ascii_strtoull(at, &at, 16);
    return flags & IFA_F_DEPRECATED;
}

static void ask_namespace(struct rd_host_port *port, struct rd_host_unknowns *gaps)
{
    g_autofree char *table = NULL;
    struct ifaddrs *all;

    if (getifaddrs(&all) < 0)
        return rd_source_note(&(struct rd_source){"rtnetlink", gaps, false}, NULL,
                              "The addresses cannot be listed: %s.", g_strerror(errno));
    g_file_get_contents("/proc/thread-self/net/if_inet6", &table, NULL, NULL);
    RD_EACH (gid, port->gids) {
        gid->is_foreign = gid->netdev && !is_in_namespace(all, gid);
        gid->is_deprecated = is_deprecated(table, gid);
    }
    freeifaddrs(all);
}

static void find_owners(struct rd_host_port *port, struct rd_host_unknowns *gaps)
{
    g_autofree char *class = rd_sysfs_path("class/net");

    if (port->protocol != RD_PROTOCOL_ROCE || !port->gids.count)
        return;
    if (rd_sysfs_is_live())
        return ask_namespace(port, gaps);
    RD_EACH (gid, port->gids)
        gid->is_foreign = gid->netdev && !rd_path_exists(class, gid->netdev);
}

/* True if the GIDs show that the interface of this name here is not the port's. */
static bool is_namesake(const struct rd_host_port *port, const char *name)
{
    bool has_gid = false;

    RD_EACH (gid, port->gids) {
        if (g_strcmp0(gid->netdev, name) != 0)
            continue;
        if (!gid->is_foreign)
            return false;
        has_gid = true;
    }
    return has_gid;
}

static void read_interface(struct rd_host_port *port, const char *name,
                           struct rd_host_unknowns *gaps)
{
    g_autofree char *folder = rd_sysfs_path("class/net/%s", name);
    struct rd_source source = {folder, gaps, false};
    uint64_t flags;

    if (!rd_path_exists(folder, NULL) || is_namesake(port, name))
        return;

    struct rd_host_netdev *interface = RD_LIST_APPEND(port->interfaces);

    interface->name = g_strdup(name);
    interface->mtu = rd_source_figure(&source, "mtu", UINT32_MAX);
    interface->carrier_ups = rd_source_figure(&source, "carrier_up_count", UINT32_MAX);
    if (rd_source_number(&source, "flags", UINT32_MAX, &flags))
        interface->is_enabled = flags & IFF_UP ? RD_YES : RD_NO;
    if (g_strcmp0(name, port->netdev) == 0)
        port->connector = rd_source_text(&source, "phys_port_name");
}

/* With LACP, a member that has a link but is outside the bond's aggregator carries nothing. */
static void read_member(struct rd_bond_member *member, uint64_t aggregator,
                        struct rd_host_unknowns *gaps)
{
    g_autofree char *folder = rd_sysfs_path("class/net/%s", member->name);
    struct rd_source source = {folder, gaps, false};
    g_autofree char *status = rd_source_text(&source, "bonding_slave/mii_status");
    uint64_t own =
        aggregator ? rd_source_figure(&source, "bonding_slave/ad_aggregator_id", UINT16_MAX) : 0;

    if (status)
        member->is_up = g_str_equal(status, "up") && (!own || own == aggregator) ? RD_YES : RD_NO;
    member->rate_mbps = rd_source_figure(&source, "speed", INT32_MAX);
    member->pci_address = rd_pci_address_of(folder);
}

static void read_bond(struct rd_host_bond *bond, struct rd_host_unknowns *gaps)
{
    g_autofree char *folder = rd_sysfs_path("class/net/%s/bonding", bond->name);
    struct rd_source source = {folder, gaps, false};

    /* It reads "802.3ad 4". */
    bond->mode = rd_source_text(&source, "mode");
    if (bond->mode)
        bond->mode[strcspn(bond->mode, " ")] = '\0';

    uint64_t aggregator = g_strcmp0(bond->mode, "802.3ad") == 0
                              ? rd_source_figure(&source, "ad_aggregator", UINT16_MAX)
                              : 0;

    RD_EACH (member, bond->members)
        read_member(member, aggregator, gaps);
}

void rd_interfaces_read_state(struct rd_host_port *port, struct rd_host_unknowns *gaps)
{
    find_owners(port, gaps);
    if (port->netdev)
        read_interface(port, port->netdev, gaps);
    RD_EACH (upper, port->uppers)
        read_interface(port, *upper, gaps);
    if (port->bond.name && rd_port_interface(port, port->bond.name))
        read_bond(&port->bond, gaps);
    else
        rd_value_clear(rd_host_bond_record(), &port->bond);
}
