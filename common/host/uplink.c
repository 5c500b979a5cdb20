/* SPDX-License-Identifier: MIT */
/* Finds a representor's uplink, and the functions that depend on it. */
#include "common/host/uplink.h"

#include "common/host/links.h"
#include "common/host/sample.h"
#include "common/host/sysfs.h"

/* The functions whose ports the device has: its own, and those in its bond that have no device. */
static size_t count_functions(const char *device_path)
{
    g_autofree char *netdev = rd_netdev_of(device_path, 1);
    g_autofree char *bond = netdev ? rd_sysfs_path("class/net/%s/master", netdev) : NULL;
    size_t count = 1;

    if (!bond || !rd_path_exists(bond, "bonding"))
        return count;

    g_autoptr(GPtrArray) entries = rd_folder_names(bond, NULL);

    for (guint i = 0; i < entries->len; i++) {
        g_autofree char *member = g_build_filename(bond, entries->pdata[i], NULL);

        count += g_str_has_prefix(entries->pdata[i], "lower_") &&
                 !rd_path_exists(member, "device/infiniband");
    }
    return count;
}

/*
 * No file links a representor's port to its interface. Linux 6.12 puts the uplink last among a
 * function's ports, and after it those of the bond's other functions, without their uplinks.
 */
void rd_uplink_find(const char *device_path, struct rd_host_device *device)
{
    if (device->role == RD_DEVICE_REPRESENTOR && device->ports.count > 1)
        device->uplink =
            device->ports.items[(device->ports.count - 1) / count_functions(device_path)].number;
}

/* The interface is right also under a kernel that orders the ports in another way. */
void rd_uplink_read_link(struct rd_host_port *port)
{
    const char *name = port->bond.name ? port->bond.name : port->netdev;
    const struct rd_host_netdev *interface = rd_port_interface(port, name);

    if (!interface)
        return;

    g_autofree char *folder = rd_sysfs_path("class/net/%s", name);
    g_autofree char *state = rd_file_text(folder, "operstate");
    uint64_t speed;

    port->was_up = interface->carrier_ups > 0;
    if (!state || g_str_equal(state, "unknown"))
        return;
    port->is_link_up = g_str_equal(state, "up");
    port->state = port->is_link_up ? RD_LINK_ACTIVE : RD_LINK_DOWN;
    if (!port->is_link_up)
        port->rate_mbps = port->lanes = 0;
    else if (rd_file_number(folder, "speed", &speed) && speed <= INT32_MAX)
        port->rate_mbps = speed;
}

static bool has_member_at(const struct rd_host_port *port, const char *address)
{
    RD_EACH (member, port->bond.members) {
        if (g_strcmp0(member->pci_address, address) == 0)
            return true;
    }
    return false;
}

const struct rd_host_port *rd_uplink_of(const struct rd_host *host,
                                        const struct rd_host_device *device)
{
    const struct rd_host_port *in_bond = NULL;

    if (!device->parent)
        return NULL;
    RD_EACH (other, host->devices) {
        const struct rd_host_port *port =
            other->uplink && !other->is_ignored ? rd_host_find_port(other, other->uplink) : NULL;

        if (port && g_strcmp0(other->pci.address, device->parent) == 0)
            return port;
        if (port && has_member_at(port, device->parent))
            in_bond = port;
    }
    return in_bond;
}

void rd_host_follow_uplinks(struct rd_host *host)
{
    RD_EACH (device, host->devices) {
        const struct rd_host_port *uplink =
            device->depth >= RD_DEPTH_LINKS ? rd_uplink_of(host, device) : NULL;

        if (!uplink || uplink->state == RD_LINK_UNKNOWN)
            continue;
        RD_EACH (port, device->ports) {
            port->is_cut_off = !rd_port_is_active(uplink);
            port->rate_mbps = rd_port_rate(uplink);
            port->lanes = uplink->lanes;
        }
    }
}
