/* SPDX-License-Identifier: MIT */
/* The settings of the network stack that a RoCE port depends on. */
#include "client/rdmactl/doctor/network.h"

#include <string.h>

#include "client/rdmactl/doctor/ethtool.h"
#include "client/rdmactl/doctor/netlink.h"
#include "common/host/choice.h"
#include "common/host/sample.h"
#include "common/host/sysfs.h"

#define GLOBAL_CLASS "Global tclass="

static void read_link(struct rd_host_device *device, const char *netdev, struct link_qos *link)
{
    link->netdev = g_strdup(netdev);
    link->global_pause = ethtool_has_global_pause(netdev);

    int r = netlink_read_dcb(link);

    if (r < 0 && r != -EOPNOTSUPP)
        rd_source_note(&(struct rd_source){"dcbnl", &device->gaps, false}, netdev,
                       "It cannot be read: %s.", g_strerror(-r));
}

/* rdma_cm has a folder in configfs only while an admin keeps one, and we change nothing. */
static void read_classes(struct rd_host_device *device, struct port_reading *reading)
{
    g_autofree char *folder =
        rd_sysfs_path("kernel/config/rdma_cm/%s/ports/%u", device->name, reading->number);
    g_autofree char *tc = rd_sysfs_path("class/infiniband/%s/tc/%u", device->name, reading->number);
    struct rd_source source = {folder, &device->gaps, false};
    g_autofree char *mode = rd_source_text(&source, "default_roce_mode");
    g_autofree char *classes = rd_file_text(tc, "traffic_class");
    const char *global = classes ? strstr(classes, GLOBAL_CLASS) : NULL;
    uint64_t tos;

    if (rd_source_number(&source, "default_roce_tos", UINT8_MAX, &tos))
        RD_SET(reading, cm_tos, tos);
    reading->cm_uses_v1 = g_strcmp0(mode, "IB/RoCE v1") == 0;
    if (global && g_ascii_isdigit(global[strlen(GLOBAL_CLASS)]))
        RD_SET(reading, forced_tos, g_ascii_strtoull(global + strlen(GLOBAL_CLASS), NULL, 10));
}

/* For each of those that we read, the kernel takes the greater of the interface's and of "all". */
static bool read_sysctl(const struct rd_source *source, const char *netdev, const char *name,
                        uint8_t *value)
{
    g_autofree char *own_file = g_build_filename(netdev, name, NULL);
    g_autofree char *all_file = g_build_filename("all", name, NULL);
    uint64_t own, all;

    if (!rd_source_number(source, own_file, UINT8_MAX, &own) ||
        !rd_source_number(source, all_file, UINT8_MAX, &all))
        return false;
    *value = MAX(own, all);
    return true;
}

static void read_arp(struct rd_host_device *device, const struct rd_host_gid *gid,
                     struct port_reading *reading)
{
    struct rd_source source = {"/proc/sys/net/ipv4/conf", &device->gaps, true};
    g_autofree char *folder = rd_sysfs_path("class/net/%s", gid->netdev);
    g_autofree char *master = rd_file_text(folder, "master/uevent");
    struct arp_settings *arp = &reading->arp;

    reading->has_arp = read_sysctl(&source, gid->netdev, "arp_ignore", &arp->arp_ignore) &&
                       read_sysctl(&source, gid->netdev, "arp_filter", &arp->arp_filter) &&
                       read_sysctl(&source, gid->netdev, "rp_filter", &arp->rp_filter);
    arp->has_own_routes = netlink_has_source_rule(gid->gid.raw + 12) == RD_YES;

    /* The interfaces of a VRF neither answer nor route for those outside it. */
    if (master && strstr(master, "DEVTYPE=vrf"))
        reading->has_arp = false;
}

void read_network(struct rd_host_device *device, const struct rd_host_port *port,
                  struct port_reading *reading)
{
    const struct rd_host_gid *gid = rd_choose_host_gid(port, NULL);

    read_classes(device, reading);
    if (!rd_sysfs_is_live())
        return;
    RD_EACH (member, port->bond.members)
        read_link(device, member->name, RD_LIST_APPEND(reading->links));
    if (!port->bond.name && rd_port_interface(port, port->netdev))
        read_link(device, port->netdev, RD_LIST_APPEND(reading->links));
    if (gid && gid->prefix_length && rd_gid_is_ipv4(gid->gid.raw))
        read_arp(device, gid, reading);
}
