/* SPDX-License-Identifier: MIT */
/* Reading what a device and its ports report. */
#include "daemon/device/inventory.h"

#include "common/host/links.h"
#include "daemon/base/thread.h"
#include "daemon/device/device.h"
#include "protocol/value.h"

#include <stdatomic.h>
#include <string.h>

static const struct {
    const char *name;
    uint32_t code;
    uint32_t lane_mbps;
} speeds[] = {
    {"sdr", 1, 2500},
    {"ddr", 2, 5000},
    {"qdr", 4, 10000},
    {"fdr10", 8, 10000},
    {"fdr", 16, 14000},
    {"edr", 32, 25000},
    {"hdr", 64, 50000},
    {"ndr", RD_SPEED_NDR, 100000},
    {"xdr", RD_SPEED_XDR, 200000},
};

static const struct {
    uint32_t code, lanes;
} widths[] = {{1, 1}, {2, 4}, {4, 8}, {8, 12}, {16, 2}};

uint32_t rd_speed_code(uint32_t lane_mbps)
{
    for (size_t i = 0; i < G_N_ELEMENTS(speeds); i++) {
        if (speeds[i].code >= RD_SPEED_NDR && speeds[i].lane_mbps == lane_mbps)
            return speeds[i].code;
    }
    return 0;
}

uint32_t rd_lane_count(uint8_t width_code)
{
    for (size_t i = 0; i < G_N_ELEMENTS(widths); i++) {
        if (widths[i].code == width_code)
            return widths[i].lanes;
    }
    return 0;
}

void rd_port_work_out_rate(struct rd_port *port)
{
    port->lanes = rd_lane_count(port->attr.active_width);
    port->has_lanes = port->lanes != 0;
    for (size_t i = 0; i < G_N_ELEMENTS(speeds); i++) {
        if (speeds[i].code != port->active_speed_ex)
            continue;
        port->speed = g_strdup(speeds[i].name);
        port->rate_mbps = speeds[i].lane_mbps * port->lanes;
        port->has_rate_mbps = port->has_lanes;
    }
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
    rd_assert_on_worker();
    const struct rd_driver_ops *driver = device->provider->driver;
    g_autoptr(rd_ports) ports = share((struct rd_ports){0});
    int r = 0;

    RD_LIST_ALLOCATE(ports->ports, rd_device_attr(device)->phys_port_cnt);
    RD_EACH (port, ports->ports) {
        port->port = port - ports->ports.items + 1;
        r = driver->read_port(device, verbs, port);
        if (r < 0)
            return r;
        rd_port_work_out_rate(port);
    }
    r = driver->read_gids ? driver->read_gids(device, verbs, ports) : 0;
    if (r < 0)
        return r;
    RD_EACH (port, ports->ports)
        port->netdev = netdev_of_port(device, ports, port->port);
    *result = g_steal_pointer(&ports);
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

    uint32_t all = MAX(count, device->info->attr.phys_port_cnt_ex);

    if (port < 1 || port > all)
        return rd_fail_param(error, field, "%s has no port %u: it has %u.", device->name, port,
                             all);
    rd_fail_param(error, field, "%s has %u ports, but the verbs can name only the first %u.",
                  device->name, all, count);
    return rd_error_hint(error, "'rdma link show %s/%u' gives that port's state.", device->name,
                         port);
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
