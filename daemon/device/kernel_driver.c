/* SPDX-License-Identifier: MIT */
/* Opening and reading a device that has a kernel driver, with the standard verbs and sysfs. */
#include "daemon/device/device.h"
#include "daemon/device/events.h"
#include "daemon/device/private.h"
#include "daemon/device/surroundings.h"

#include <arpa/inet.h>
#include <string.h>

/* The kernel takes a buffer of less than 64 KiB. */
#define MAX_GIDS (UINT16_MAX / sizeof(struct ibv_gid_entry))

static uint32_t extended_speed(const struct rd_device *device, const struct rd_port *port)
{
#ifdef HAVE_STRUCT_IBV_PORT_ATTR_ACTIVE_SPEED_EX
    if (port->attr.active_speed_ex)
        return port->attr.active_speed_ex;
#endif
    if (port->attr.active_speed != RD_SPEED_NDR || port->attr.state == IBV_PORT_DOWN ||
        !rd_lane_count(port->attr.active_width))
        return port->attr.active_speed;

    /* The old field reads NDR for every higher speed too, but sysfs does not. */
    return rd_speed_code(rd_lane_rate_read(device, port->port));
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
    rd_surroundings_read(device, ports);
    return 0;
}

static int read_port(const struct rd_device *device, struct ibv_context *verbs,
                     struct rd_port *port)
{
    int r = rd_status(ibv_query_port(verbs, port->port, &port->attr));

    port->active_speed_ex = extended_speed(device, port);
    return r;
}

static int read_info(const struct rd_device *device, struct ibv_context *verbs,
                     struct rd_device_info *info)
{
    const struct rd_host_device *identity = device->private->identity;
    int r = rd_status(ibv_query_device_ex(verbs, NULL, &info->attr));

    if (r < 0)
        return r;
    /* Without netlink, the library's count stops at 255 too. */
    info->attr.phys_port_cnt_ex = MAX(info->attr.phys_port_cnt_ex, identity->ports.count);
    RD_SET(info, role, identity->role);
    info->driver = g_strdup(identity->pci.driver);
    info->pci_address = g_strdup(identity->pci.address);
    info->parent = g_strdup(identity->parent);
    info->index = ibv_get_device_index(device->verbs);
    info->has_index = info->index >= 0;
    info->node_type = device->verbs->node_type;
    info->transport_type = device->verbs->transport_type;
    info->mlx5 = rd_device_has(device, &rd_mlx5_firmware);
    info->num_comp_vectors = verbs->num_comp_vectors;
    return 0;
}

static struct ibv_context *open_device(struct rd_device *device)
{
    return ibv_open_device(device->verbs);
}

static void close_device(struct rd_device *device G_GNUC_UNUSED, struct ibv_context *verbs)
{
    ibv_close_device(verbs);
}

const struct rd_driver_ops rd_kernel_driver = {
    .open = open_device,
    .close = close_device,
    .read_info = read_info,
    .read_port = read_port,
    .read_gids = read_gids,
    .watch = rd_async_watch,
    .unwatch = rd_async_unwatch,
};
