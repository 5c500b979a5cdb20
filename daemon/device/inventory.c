/* SPDX-License-Identifier: MIT */
/* Reading what a device and its ports report. */
#include "daemon/device/inventory.h"

#include "common/host/links.h"
#include "daemon/core/kind.h"
#include "daemon/device/device.h"
#include "daemon/vfio/vfio.h"
#include "protocol/value.h"

#include <arpa/inet.h>
#include <stdatomic.h>
#include <string.h>

#define SPEED_XDR 256

/* The kernel takes a buffer of less than 64 KiB. */
#define MAX_GIDS (UINT16_MAX / sizeof(struct ibv_gid_entry))

static const struct {
    const char *name;
    uint32_t code;
    uint32_t lane_mbps;
} speeds[] = {
    {"sdr", 1, 2500},           {"ddr", 2, 5000},
    {"qdr", 4, 10000},          {"fdr10", 8, 10000},
    {"fdr", 16, 14000},         {"edr", 32, 25000},
    {"hdr", 64, 50000},         {"ndr", RD_SPEED_NDR, 100000},
    {"xdr", SPEED_XDR, 200000},
};

static const struct {
    uint32_t code, lanes;
} widths[] = {{1, 1}, {2, 4}, {4, 8}, {8, 12}, {16, 2}};

void rd_port_work_out_rate(struct rd_port *port)
{
    for (size_t i = 0; i < G_N_ELEMENTS(widths); i++) {
        if (widths[i].code == port->attr.active_width)
            RD_SET(port, lanes, widths[i].lanes);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(speeds); i++) {
        if (speeds[i].code != port->active_speed_ex)
            continue;
        port->speed = g_strdup(speeds[i].name);
        port->rate_mbps = speeds[i].lane_mbps * port->lanes;
        port->has_rate_mbps = port->has_lanes;
    }
}

static uint32_t extended_speed(const struct rd_device *device, const struct rd_port *port)
{
#ifdef HAVE_STRUCT_IBV_PORT_ATTR_ACTIVE_SPEED_EX
    if (port->attr.active_speed_ex)
        return port->attr.active_speed_ex;
#endif
    if (port->attr.active_speed != RD_SPEED_NDR)
        return port->attr.active_speed;

    /* The old field stops at NDR, but sysfs does not. */
    g_autofree char *rate = rd_device_text(device, "ports/%u/rate", port->port);

    return rate && strstr(rate, "XDR") ? SPEED_XDR : RD_SPEED_NDR;
}

static char *netdev_of_port(const struct rd_device *device, const struct rd_ports *ports,
                            uint32_t port)
{
    RD_EACH (entry, ports->gids) {
        if (entry->port == port && entry->netdev)
            return g_strdup(entry->netdev);
    }

    g_autofree char *path = rd_device_path(device, ".");

    return rd_netdev_of(path, port);
}

static char *address_of(const struct rd_gid_entry *entry)
{
    struct in6_addr address;
    char text[INET6_ADDRSTRLEN];

    memcpy(&address, entry->gid.raw, sizeof(address));
    if (entry->type == IBV_GID_TYPE_IB)
        return NULL;
    if (IN6_IS_ADDR_V4MAPPED(&address))
        return g_strdup(inet_ntop(AF_INET, entry->gid.raw + 12, text, sizeof(text)));
    return g_strdup(inet_ntop(AF_INET6, &address, text, sizeof(text)));
}

static int read_gids(const struct rd_device *device, struct ibv_context *verbs,
                     struct rd_ports *ports)
{
    size_t room = 1;

    RD_EACH (port, ports->ports)
        room = MIN(room + port->attr.gid_tbl_len, MAX_GIDS);

    g_autofree struct ibv_gid_entry *table = g_new0(struct ibv_gid_entry, room);
    ssize_t count = ibv_query_gid_table(verbs, table, room, 0);

    if (count < 0)
        return (int)count;
    ports->gids.items = g_new0(struct rd_gid_entry, count);
    for (const struct ibv_gid_entry *raw = table; raw != table + count; raw++) {
        /* InfiniBand fills unused places with the bare subnet prefix. */
        if (raw->gid_type == IBV_GID_TYPE_IB && raw->gid.global.interface_id == 0)
            continue;

        struct rd_gid_entry *entry = &ports->gids.items[ports->gids.count++];

        entry->port = raw->port_num;
        entry->index = raw->gid_index;
        entry->type = raw->gid_type;
        memcpy(entry->gid.raw, raw->gid.raw, sizeof(entry->gid.raw));
        entry->address = address_of(entry);
        /* By name, since the index may be that of another network namespace. */
        entry->netdev =
            rd_device_text(device, "ports/%u/gid_attrs/ndevs/%u", entry->port, entry->index);
    }
    return 0;
}

static int read_port(const struct rd_device *device, struct ibv_context *verbs,
                     struct rd_port *port)
{
    if (device->vfio)
        return rd_vfio_read_port(device, verbs, port);

    int r = rd_status(ibv_query_port(verbs, port->port, &port->attr));

    port->active_speed_ex = extended_speed(device, port);
    return r;
}

/* Workers keep reading a snapshot after the loop has replaced it. */
struct shared_ports {
    struct rd_ports ports;
    atomic_uint references;
};

static struct rd_ports *share(struct rd_ports ports)
{
    struct shared_ports *shared = g_new(struct shared_ports, 1);

    shared->ports = ports;
    atomic_init(&shared->references, 1);
    return &shared->ports;
}

int rd_ports_read(const struct rd_device *device, struct ibv_context *verbs,
                  struct rd_ports **result)
{
    g_autoptr(rd_ports) ports = share((struct rd_ports){0});
    int r = 0;

    RD_LIST_ALLOCATE(ports->ports, rd_device_attr(device)->phys_port_cnt);
    RD_EACH (port, ports->ports) {
        port->port = port - ports->ports.items + 1;
        r = read_port(device, verbs, port);
        if (r < 0)
            return r;
        rd_port_work_out_rate(port);
    }
    r = device->vfio ? 0 : read_gids(device, verbs, ports);
    if (r < 0)
        return r;
    RD_EACH (port, ports->ports)
        port->netdev = netdev_of_port(device, ports, port->port);
    *result = g_steal_pointer(&ports);
    return 0;
}

int rd_device_info_read(const struct rd_device *device, struct ibv_context *verbs,
                        struct rd_device_info *info)
{
    if (device->vfio)
        return rd_vfio_read_info(device, verbs, info);

    g_autofree char *path = rd_device_path(device, ".");
    int r = rd_status(ibv_query_device_ex(verbs, NULL, &info->attr));

    if (r < 0)
        return r;
    info->driver = rd_link_target(path, "device/driver");
    info->pci_address = rd_pci_address_of(path);
    info->index = ibv_get_device_index(device->verbs);
    info->has_index = info->index >= 0;
    info->node_type = device->verbs->node_type;
    info->transport_type = device->verbs->transport_type;
    info->mlx5 = device->is_mlx5;
    info->num_comp_vectors = verbs->num_comp_vectors;
    return 0;
}

struct rd_ports *rd_ports_copy(const struct rd_ports *ports)
{
    g_autofree struct rd_ports *copy = rd_value_copy(rd_ports_record(), ports);

    return share(*copy);
}

struct rd_ports *rd_ports_ref(struct rd_ports *ports)
{
    ((struct shared_ports *)ports)->references++;
    return ports;
}

void rd_ports_unref(struct rd_ports *ports)
{
    if (ports && --((struct shared_ports *)ports)->references == 0)
        rd_value_free(rd_ports_record(), ports);
}

int rd_check_port(const struct rd_device *device, uint32_t port, const char *field,
                  struct rd_error *error)
{
    uint32_t count = rd_device_attr(device)->phys_port_cnt;

    if (port >= 1 && port <= count)
        return 0;
    return rd_fail_param(error, field, "%s has no port %u: it has %u.", device->name, port, count);
}

const struct rd_gid_entry *rd_gid_at(const struct rd_ports *ports, uint32_t port, uint32_t index)
{
    RD_EACH (entry, ports->gids) {
        if (entry->port == port && entry->index == index)
            return entry;
    }
    return NULL;
}

const struct rd_gid_entry *rd_gid_like(const struct rd_ports *ports,
                                       const struct rd_gid_entry *like)
{
    const struct rd_gid_entry *found = NULL;

    /* VLANs can repeat a link-local address, so one that kept its place goes first. */
    RD_EACH (entry, ports->gids) {
        if (entry->port == like->port && entry->type == like->type &&
            memcmp(&entry->gid, &like->gid, sizeof(entry->gid)) == 0 &&
            (!found || entry->index == like->index))
            found = entry;
    }
    return found;
}
