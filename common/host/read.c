/* SPDX-License-Identifier: MIT */
/* Reads the facts about devices and their ports, one depth after another. */
#include "common/host/read.h"

#include "common/host/interfaces.h"
#include "common/host/links.h"
#include "common/host/pci.h"
#include "common/host/role.h"
#include "common/host/sample.h"
#include "common/host/sysfs.h"
#include "common/host/uplink.h"
#include "protocol/format.h"

#include <string.h>

enum {
    NODE_TYPE_CA = 1,
    NODE_TYPE_RNIC = 4,
    PHYS_STATE_LINK_UP = 5,
    MAX_GIDS = 4096,
    /* Each P_Key costs a firmware command, and subnet managers fill the table from its start. */
    MAX_EMPTY_PKEYS = 16,
    PKEY_BASE = 0x7fff,
};

static char *port_path(const struct rd_host_device *device, const struct rd_host_port *port)
{
    return rd_sysfs_path("class/infiniband/%s/ports/%u", device->name, port->number);
}

static bool read_guid(const struct rd_source *source, const char *name, uint64_t *guid)
{
    g_autofree char *text = rd_source_text(source, name);

    if (text && rd_parse_guid(text, guid))
        return true;
    if (text)
        rd_source_note(source, name, "It reads \"%s\".", text);
    return false;
}

static void read_link_layer(struct rd_host_device *device, struct rd_host_port *port,
                            uint64_t node_type)
{
    g_autofree char *path = port_path(device, port);
    struct rd_source source = {path, &device->gaps, true};

    port->link_layer = rd_source_text(&source, "link_layer");
    if (node_type == NODE_TYPE_RNIC)
        port->protocol = RD_PROTOCOL_IWARP;
    else if (g_strcmp0(port->link_layer, "InfiniBand") == 0)
        port->protocol = RD_PROTOCOL_INFINIBAND;
    else if (g_strcmp0(port->link_layer, "Ethernet") == 0)
        port->protocol = node_type == NODE_TYPE_CA ? RD_PROTOCOL_ROCE : RD_PROTOCOL_OTHER;
    else if (port->link_layer && !g_str_equal(port->link_layer, "Unknown")) {
        rd_source_note(&source, "link_layer", "It reads \"%s\".", port->link_layer);
        g_clear_pointer(&port->link_layer, g_free);
    }
}

static void list_ports(const struct rd_source *source, struct rd_host_device *device)
{
    g_autoptr(GPtrArray) names = rd_folder_names(source->folder, "ports");

    for (guint i = 0; i < names->len; i++) {
        guint64 number;

        if (g_ascii_string_to_unsigned(names->pdata[i], 10, 1, UINT32_MAX, &number, NULL))
            RD_LIST_APPEND(device->ports)->number = number;
    }
    if (!device->ports.count)
        rd_source_note(source, "ports", "It lists no port.");
}

/* A subfunction is not on the bus itself, but lies in the folder of its card. */
static void read_subfunction_node(const char *function, struct rd_host_device *device)
{
    uint64_t node;

    if (rd_source_number(&(struct rd_source){function, &device->gaps, false}, "../numa_node",
                         UINT16_MAX, &node))
        RD_SET(&device->pci, numa_node, node);
}

static void read_role(const char *path, struct rd_host_device *device)
{
    g_autofree char *function = g_build_filename(path, "device", NULL);
    struct rd_source required = {path, &device->gaps, true}, source = {path, &device->gaps, false};
    uint64_t node_type = NODE_TYPE_CA;

    rd_source_number(&required, "node_type", UINT8_MAX, &node_type);
    device->has_node_guid = read_guid(&required, "node_guid", &device->node_guid);
    read_guid(&source, "sys_image_guid", &device->system_guid);
    device->board_id = rd_source_text(&source, "board_id");
    if (device->pci.address)
        rd_pci_read_ids(function, &device->pci, &device->gaps);
    list_ports(&required, device);
    if (device->ports.count)
        read_link_layer(device, device->ports.items, node_type);
    rd_role_read(path, device);
    rd_uplink_find(path, device);
    if (device->parent && !device->pci.address)
        read_subfunction_node(function, device);
    RD_EACH (port, device->ports) {
        if (port != device->ports.items && rd_port_counts(device, port))
            read_link_layer(device, port, node_type);
    }
}

/* An empty place reads as zeros, after the subnet prefix on InfiniBand. */
static bool read_gid(const struct rd_source *port, const char *file, bool is_roce,
                     struct rd_gid *gid)
{
    static const uint8_t zeros[sizeof(gid->raw)];
    g_autofree char *text = rd_file_text(port->folder, file);
    size_t prefix = is_roce ? 0 : sizeof(zeros) / 2;

    /* Some kernels refuse to show an empty place, or another namespace's. */
    if (!text && errno != EINVAL)
        rd_source_note(port, file, "It cannot be read: %s.", g_strerror(errno));
    if (text && rd_parse_gid(text, gid))
        return memcmp(gid->raw + prefix, zeros, sizeof(zeros) - prefix) != 0;
    if (text)
        rd_source_note(port, file, "It reads \"%s\".", text);
    return false;
}

static void read_gid_attributes(const struct rd_source *port, struct rd_host_gid *gid)
{
    g_autofree char *type_file = g_strdup_printf("gid_attrs/types/%u", gid->index);
    g_autofree char *netdev_file = g_strdup_printf("gid_attrs/ndevs/%u", gid->index);
    g_autofree char *type = rd_source_text(port, type_file);

    gid->is_v2 = g_strcmp0(type, "RoCE v2") == 0;
    if (type && !gid->is_v2 && !g_str_has_suffix(type, "RoCE v1"))
        rd_source_note(port, type_file, "It reads \"%s\".", type);
    gid->netdev = rd_file_text(port->folder, netdev_file);
}

/* The table has a file for each place, so a gap in their numbers is one that is missing. */
static void read_gids(struct rd_host_device *device, struct rd_host_port *port)
{
    g_autofree char *path = port_path(device, port);
    g_autoptr(GPtrArray) places = rd_folder_names(path, "gids");
    struct rd_source source = {path, &device->gaps, true};
    bool is_roce = port->protocol == RD_PROTOCOL_ROCE;

    if (is_roce && !places->len && device->role == RD_DEVICE_CARD)
        rd_source_note(&source, "gids", "It lists no GID.");
    for (guint index = 0; index < MIN(places->len, MAX_GIDS); index++) {
        g_autofree char *file = g_strdup_printf("gids/%u", index);
        struct rd_host_gid gid = {.index = index};

        if (!read_gid(&source, file, is_roce, &gid.gid))
            continue;
        if (is_roce)
            read_gid_attributes(&source, &gid);
        *RD_LIST_APPEND(port->gids) = gid;
    }
}

/* The file reads "2.5 Gb/sec (1X SDR)". */
static void read_rate(const struct rd_source *source, struct rd_host_port *port)
{
    g_autofree char *text = rd_source_text(source, "rate");
    const char *width = text ? strstr(text, " Gb/sec (") : NULL;
    double mbps = width ? g_ascii_strtod(text, NULL) * 1000 : 0;

    if (mbps >= 1 && mbps < UINT32_MAX) {
        port->rate_mbps = (uint32_t)mbps;
        port->lanes = g_ascii_strtoull(width + strlen(" Gb/sec ("), NULL, 10);
    } else if (text) {
        rd_source_note(source, "rate", "It reads \"%s\".", text);
    }
}

void rd_host_port_read_link(struct rd_host_device *device, struct rd_host_port *port)
{
    g_autofree char *path = port_path(device, port);
    struct rd_source source = {path, &device->gaps, true};

    port->state = rd_source_figure(&source, "state", RD_LINK_ACTIVE_DEFER);
    port->is_link_up = rd_port_is_active(port) ||
                       rd_source_figure(&source, "phys_state", UINT8_MAX) == PHYS_STATE_LINK_UP;
    /* A link that is down reports a made-up rate. */
    if (port->state != RD_LINK_DOWN)
        read_rate(&source, port);
}

static void read_subnet(struct rd_host_device *device, struct rd_host_port *port)
{
    g_autofree char *path = port_path(device, port);
    struct rd_source source = {path, &device->gaps, false};
    size_t used = 0;

    port->sm_lid = rd_source_figure(&source, "sm_lid", UINT16_MAX);
    for (size_t index = 0; index < used + MAX_EMPTY_PKEYS; index++) {
        g_autofree char *name = g_strdup_printf("pkeys/%zu", index);
        uint16_t key = rd_source_figure(&source, name, UINT16_MAX);

        *RD_LIST_APPEND(port->pkeys) = key;
        if (key & PKEY_BASE)
            used = index + 1;
    }
    port->pkeys.count = used;
}

static void read_port(const char *path, struct rd_host_device *device, struct rd_host_port *port)
{
    bool is_uplink = port->number == device->uplink;

    if (device->depth == RD_DEPTH_ADDRESSES) {
        read_gids(device, port);
        if (is_uplink)
            rd_interfaces_read_uplink_names(path, port);
        else
            rd_interfaces_read_names(path, port);
    } else if (device->depth == RD_DEPTH_LINKS) {
        rd_host_port_read_link(device, port);
        rd_interfaces_read_state(port, &device->gaps);
        if (is_uplink)
            rd_uplink_read_link(port);
    } else if (device->depth == RD_DEPTH_ALL && port->protocol == RD_PROTOCOL_INFINIBAND) {
        read_subnet(device, port);
    }
}

/* A virtual function or a subfunction has no link but its card's. */
static const char *function_with_link(const struct rd_host_device *device)
{
    if (!device->parent)
        return "device";
    return device->pci.address ? "device/physfn" : "device/..";
}

static void read_next_depth(const char *path, struct rd_host_device *device)
{
    device->depth++;
    if (device->depth == RD_DEPTH_NAME) {
        device->pci.address = rd_pci_address_of(path);
        device->pci.driver = rd_link_target(path, "device/driver");
    } else if (device->depth == RD_DEPTH_ROLE) {
        read_role(path, device);
    } else if (device->depth == RD_DEPTH_LINKS) {
        device->firmware =
            rd_source_text(&(struct rd_source){path, &device->gaps, false}, "fw_ver");
    } else if (device->depth == RD_DEPTH_ALL && (device->parent || device->pci.address)) {
        g_autofree char *function = g_build_filename(path, function_with_link(device), NULL);

        rd_pci_read_path(function, &device->pci, &device->gaps);
    }
    RD_EACH (port, device->ports) {
        if (rd_port_counts(device, port))
            read_port(path, device, port);
    }
}

void rd_host_device_read(struct rd_host_device *device, enum rd_depth depth,
                         const struct rd_good_node *node)
{
    g_autofree char *path = rd_sysfs_path("class/infiniband/%s", device->name);

    while (!device->is_ignored && device->depth < MAX(depth, rd_ignore_depth(node, device))) {
        read_next_depth(path, device);
        device->is_ignored = rd_is_ignored(node, device);
    }
}

void rd_host_list_devices(struct rd_host *host)
{
    g_autofree char *class = rd_sysfs_path("class/infiniband");
    g_autoptr(GPtrArray) names = rd_folder_names(class, NULL);

    RD_LIST_ALLOCATE(host->devices, names->len);
    for (guint i = 0; i < names->len; i++)
        host->devices.items[i].name = g_strdup(names->pdata[i]);
}

void rd_host_read(struct rd_host *host, enum rd_depth depth, const struct rd_good_node *node)
{
    rd_host_list_devices(host);
    RD_EACH (device, host->devices) {
        rd_host_device_read(device, RD_DEPTH_ROLE, node);
        if (device->role == RD_DEVICE_CARD || device->uplink || rd_expects_role(node, device->role))
            rd_host_device_read(device, depth, node);
    }

    enum rd_device_role job_role = rd_host_job_role(host);

    RD_EACH (device, host->devices) {
        if (device->role == job_role)
            rd_host_device_read(device, depth, node);
    }
    rd_host_follow_uplinks(host);
    rd_host_read_bus(host, node);
}
