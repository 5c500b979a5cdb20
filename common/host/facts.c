/* SPDX-License-Identifier: MIT */
/* What follows directly from the facts about a host. */
#include "common/host/facts.h"

#include "protocol/format.h"

#include <fnmatch.h>
#include <string.h>

const struct rd_name rd_device_roles[] = {
    {"card", RD_DEVICE_CARD},
    {"virtual_function", RD_DEVICE_VIRTUAL_FUNCTION},
    {"representor", RD_DEVICE_REPRESENTOR},
    {"management", RD_DEVICE_MANAGEMENT},
    {0},
};

const struct rd_name rd_depths[] = {
    {"none", RD_DEPTH_NONE},
    {"name", RD_DEPTH_NAME},
    {"role", RD_DEPTH_ROLE},
    {"addresses", RD_DEPTH_ADDRESSES},
    {"links", RD_DEPTH_LINKS},
    {"all", RD_DEPTH_ALL},
    {0},
};

const struct rd_name rd_protocols[] = {
    {"other", RD_PROTOCOL_OTHER},
    {"infiniband", RD_PROTOCOL_INFINIBAND},
    {"roce", RD_PROTOCOL_ROCE},
    {"iwarp", RD_PROTOCOL_IWARP},
    {0},
};

const struct rd_name rd_link_states[] = {
    {"unknown", RD_LINK_UNKNOWN},
    {"down", RD_LINK_DOWN},
    {"init", RD_LINK_INIT},
    {"armed", RD_LINK_ARMED},
    {"active", RD_LINK_ACTIVE},
    {"active_defer", RD_LINK_ACTIVE_DEFER},
    {0},
};

const struct rd_name rd_answers[] = {{"unknown", RD_UNKNOWN}, {"no", RD_NO}, {"yes", RD_YES}, {0}};

const struct rd_name rd_open_results[] = {
    {"untried", RD_OPEN_UNTRIED},
    {"ok", RD_OPEN_OK},
    {"no_node", RD_OPEN_NO_NODE},
    {"denied", RD_OPEN_DENIED},
    {"no_provider", RD_OPEN_NO_PROVIDER},
    {"failed", RD_OPEN_FAILED},
    {"stalled", RD_OPEN_STALLED},
    {"crashed", RD_OPEN_CRASHED},
    {0},
};

void *rd_list_grow(struct rd_list *list, size_t item_size)
{
    list->items = g_realloc_n(list->items, list->count + 1, item_size);
    return memset((char *)list->items + list->count++ * item_size, 0, item_size);
}

/* mlx5 reports the first member's rate, and a made-up one while that member is down. */
uint32_t rd_port_rate(const struct rd_host_port *port)
{
    bool uses_one = g_strcmp0(port->bond.mode, "active-backup") == 0;
    uint64_t rate = 0;

    if (port->state == RD_LINK_DOWN)
        return 0;
    RD_EACH (member, port->bond.members) {
        if (member->is_up == RD_YES)
            rate = uses_one ? MAX(rate, member->rate_mbps) : rate + member->rate_mbps;
    }
    return rate ? MIN(rate, UINT32_MAX) : port->rate_mbps;
}

static bool is_named(const char *name, const char *pattern)
{
    return name && (g_str_equal(name, pattern) || fnmatch(pattern, name, 0) == 0);
}

bool rd_port_has_interface(const struct rd_host_port *port, const char *pattern)
{
    RD_EACH (upper, port->uppers) {
        if (is_named(*upper, pattern))
            return true;
    }
    RD_EACH (member, port->bond.members) {
        if (is_named(member->name, pattern))
            return true;
    }
    return is_named(port->netdev, pattern);
}

bool rd_has_unread_gids(const struct rd_host_device *device, const struct rd_host_port *port)
{
    g_autofree char *folder = g_strdup_printf("/ports/%u/gid", port->number);

    RD_EACH (unknown, device->gaps.unknowns) {
        if (strstr(unknown->file, folder))
            return true;
    }
    return false;
}

const struct rd_host_netdev *rd_port_interface(const struct rd_host_port *port, const char *name)
{
    RD_EACH (interface, port->interfaces) {
        if (g_strcmp0(interface->name, name) == 0)
            return interface;
    }
    return NULL;
}

struct rd_host_port *rd_host_find_port(const struct rd_host_device *device, uint32_t number)
{
    RD_EACH (port, device->ports) {
        if (port->number == number)
            return port;
    }
    return NULL;
}

struct rd_host_device *rd_host_find_device(const struct rd_host *host, const char *name)
{
    RD_EACH (device, host->devices) {
        if (g_strcmp0(device->name, name) == 0)
            return device;
    }
    return NULL;
}

bool rd_port_counts(const struct rd_host_device *device, const struct rd_host_port *port)
{
    if (device->role != RD_DEVICE_REPRESENTOR)
        return true;
    return device->uplink ? port->number == device->uplink : port == device->ports.items;
}

bool rd_host_device_goes_by(const struct rd_host_device *device, const char *text)
{
    struct rd_formatted address;
    uint64_t guid;

    if (g_str_equal(device->name, text))
        return true;
    if (rd_parse_pci_address(text, &address) && g_strcmp0(device->pci.address, address.text) == 0)
        return true;
    if (rd_parse_guid(text, &guid) && guid && guid == device->node_guid)
        return true;
    RD_EACH (port, device->ports) {
        if (!strpbrk(text, "*?[") && rd_port_has_interface(port, text))
            return true;
    }
    return false;
}

/* A pod that is given a virtual function still sees the host's cards, but not their interfaces. */
static bool is_within_reach(const struct rd_host_device *device)
{
    if (device->opened == RD_OPEN_NO_NODE || device->opened == RD_OPEN_DENIED)
        return false;
    RD_EACH (port, device->ports) {
        if (port->protocol != RD_PROTOCOL_ROCE || port->interfaces.count)
            return true;
    }
    return device->depth < RD_DEPTH_LINKS;
}

enum rd_device_role rd_host_job_role(const struct rd_host *host)
{
    bool has_function = false;

    RD_EACH (device, host->devices) {
        if (device->is_ignored || !is_within_reach(device))
            continue;
        if (device->role == RD_DEVICE_CARD)
            return RD_DEVICE_CARD;
        has_function = has_function || device->role == RD_DEVICE_VIRTUAL_FUNCTION;
    }
    return has_function ? RD_DEVICE_VIRTUAL_FUNCTION : RD_DEVICE_CARD;
}

/* The two ports of an ordinary card share a system image GUID too, but also their slot. */
static bool shows_same_port(const struct rd_host_device *one, const struct rd_host_device *other)
{
    const char *function = one->pci.address ? strrchr(one->pci.address, '.') : NULL;
    const char *other_function = other->pci.address ? strrchr(other->pci.address, '.') : NULL;

    if (!function || !other_function || !one->ports.count || !other->ports.count ||
        strncmp(one->pci.address, other->pci.address, function - one->pci.address) == 0)
        return false;
    if (one->ports.items->connector && other->ports.items->connector)
        return g_str_equal(one->ports.items->connector, other->ports.items->connector);
    return g_str_equal(function, other_function);
}

const struct rd_host_device *rd_host_sibling(const struct rd_host *host,
                                             const struct rd_host_device *device)
{
    if (device->role != RD_DEVICE_CARD || !device->system_guid)
        return NULL;
    RD_EACH (other, host->devices) {
        if (other->role == RD_DEVICE_CARD && other->system_guid == device->system_guid &&
            shows_same_port(device, other))
            return other;
    }
    return NULL;
}

bool rd_same_model(const struct rd_host_device *one, const struct rd_host_device *other)
{
    return one->pci.vendor_id == other->pci.vendor_id &&
           one->pci.device_id == other->pci.device_id &&
           g_strcmp0(one->board_id, other->board_id) == 0 &&
           g_strcmp0(one->pci.driver, other->pci.driver) == 0;
}
