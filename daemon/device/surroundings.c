/* SPDX-License-Identifier: MIT */
/* What the host model adds to the ports that the verbs report. */
#include "daemon/device/surroundings.h"

#include "common/host/interfaces.h"
#include "common/host/read.h"
#include "daemon/device/gid_choice.h"
#include "protocol/value.h"

/* Facts about one port, which pass for having been read down to RD_DEPTH_LINKS. */
static struct rd_host_port *begin_facts(const struct rd_device *device, uint32_t number,
                                        struct rd_host_device *facts)
{
    *facts = (struct rd_host_device){.name = g_strdup(device->name), .depth = RD_DEPTH_LINKS};
    RD_LIST_APPEND(facts->ports)->number = number;
    return facts->ports.items;
}

static void read_interfaces(const struct rd_device *device, struct rd_ports *ports,
                            struct rd_host_port *known, struct rd_host_unknowns *gaps)
{
    g_autofree char *path = rd_device_path(device, ".");

    RD_EACH (entry, ports->gids) {
        if (entry->port != known->number)
            continue;

        struct rd_host_gid *gid = RD_LIST_APPEND(known->gids);

        *gid = rd_gid_as_fact(entry);
        gid->netdev = g_strdup(entry->netdev);
    }
    rd_interfaces_read_names(path, known);
    rd_interfaces_read_state(known, gaps);

    const struct rd_host_gid *gid = known->gids.items;

    RD_EACH (entry, ports->gids) {
        if (entry->port != known->number)
            continue;
        entry->foreign = gid->is_foreign;
        entry->deprecated = gid->is_deprecated;
        gid++;
    }
}

static void add_interface(struct rd_port *port, const char *name)
{
    RD_EACH (listed, port->interfaces) {
        if (g_strcmp0(*listed, name) == 0)
            return;
    }
    if (name)
        *RD_LIST_APPEND(port->interfaces) = g_strdup(name);
}

static void read_port(const struct rd_device *device, struct rd_ports *ports, struct rd_port *port)
{
    struct rd_host_device facts;
    struct rd_host_port *known = begin_facts(device, port->port, &facts);

    if (port->attr.link_layer == IBV_LINK_LAYER_INFINIBAND)
        known->protocol = RD_PROTOCOL_INFINIBAND;
    else if (device->info->transport_type == IBV_TRANSPORT_IB)
        known->protocol = RD_PROTOCOL_ROCE;
    read_interfaces(device, ports, known, &facts.gaps);
    add_interface(port, known->netdev);
    RD_EACH (member, known->bond.members)
        add_interface(port, member->name);
    RD_EACH (upper, known->uppers)
        add_interface(port, *upper);

    /* Without a PCI address, the last depth adds only the subnet's facts. */
    rd_host_device_read(&facts, RD_DEPTH_ALL, NULL);
    port->pkeys.items = g_steal_pointer(&known->pkeys.items);
    port->pkeys.count = known->pkeys.count;
    known->pkeys.count = 0;
    rd_value_clear(rd_host_device_record(), &facts);
}

void rd_surroundings_read(const struct rd_device *device, struct rd_ports *ports)
{
    /* It has hundreds of ports, and none of them has an address or a partition. */
    if (device->info->role == RD_DEVICE_REPRESENTOR)
        return;
    RD_EACH (port, ports->ports)
        read_port(device, ports, port);
}

uint32_t rd_lane_rate_read(const struct rd_device *device, uint32_t port)
{
    struct rd_host_device facts;
    struct rd_host_port *known = begin_facts(device, port, &facts);

    rd_host_port_read_link(&facts, known);

    uint32_t rate = known->lanes ? known->rate_mbps / known->lanes : 0;

    rd_value_clear(rd_host_device_record(), &facts);
    return rate;
}
