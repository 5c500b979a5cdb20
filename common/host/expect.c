/* SPDX-License-Identifier: MIT */
/* What the settings `expect` and `ignore` match. */
#include "common/host/expect.h"

#include <fnmatch.h>
#include <string.h>

static bool fits(const char *pattern, const char *text, int flags)
{
    return !pattern || (text && fnmatch(pattern, text, flags) == 0);
}

/* lspci leaves the domain out. */
static bool fits_address(const char *pattern, const char *address)
{
    return fits(pattern, address, FNM_CASEFOLD) ||
           (address && g_str_has_prefix(address, "0000:") &&
            fits(pattern, address + strlen("0000:"), FNM_CASEFOLD));
}

static enum rd_depth depth_of(const struct rd_port_match *match)
{
    if (match->has_rate)
        return RD_DEPTH_LINKS;
    if (match->netdev)
        return RD_DEPTH_ADDRESSES;
    return match->has_role || match->link_layer ? RD_DEPTH_ROLE : RD_DEPTH_NAME;
}

static int check_rate(bool is_given, uint32_t mbps, const char *place, const char *key,
                      struct rd_error *error)
{
    g_autofree char *field = g_strconcat(place, ".", key, NULL);

    if (!is_given || mbps >= RD_LEAST_RATE_MBPS)
        return 0;
    rd_fail_param(error, field, "\"%s\" is only %u Mbit/s.", field, mbps);
    return rd_error_hint(error, "Give it with its unit, such as \"400Gbit\".");
}

static int check_match(const struct rd_port_match *match, const char *place, struct rd_error *error)
{
    g_autofree char *field = g_strconcat(place, ".link_layer", NULL);

    if (!fits(match->link_layer, "infiniband", FNM_CASEFOLD) &&
        !fits(match->link_layer, "ethernet", FNM_CASEFOLD) &&
        !fits(match->link_layer, "unknown", FNM_CASEFOLD))
        return rd_fail_param(error, field, "\"%s\" must match infiniband, ethernet or unknown.",
                             field);
    return check_rate(match->has_rate, match->rate, place, "rate", error);
}

int rd_good_node_check(const struct rd_good_node *node, struct rd_error *error)
{
    RD_EACH (expected, node->expect) {
        g_autofree char *place = g_strdup_printf("expect[%td]", expected - node->expect.items);
        g_autofree char *inner = g_strconcat(place, ".match", NULL);

        if (check_match(&expected->match, inner, error) < 0 ||
            check_rate(expected->has_min_rate, expected->min_rate, place, "min_rate", error) < 0)
            return -EINVAL;
    }
    RD_EACH (match, node->ignore) {
        g_autofree char *place = g_strdup_printf("ignore[%td]", match - node->ignore.items);

        if (depth_of(match) == RD_DEPTH_NAME && !match->name && !match->pci_address &&
            !match->driver)
            return rd_fail_param(error, place, "\"%s\" is empty, and would ignore every device.",
                                 place);
        if (check_match(match, place, error) < 0)
            return -EINVAL;
    }
    return 0;
}

static bool fits_identity(const struct rd_port_match *match, const struct rd_host_device *device)
{
    return fits(match->name, *device->name ? device->name : NULL, 0) &&
           fits_address(match->pci_address, device->pci.address) &&
           fits(match->driver, device->pci.driver, 0);
}

bool rd_match_names(const struct rd_port_match *match, const struct rd_host_device *device,
                    const struct rd_host_port *port)
{
    return fits_identity(match, device) && (!match->has_role || match->role == device->role) &&
           fits(match->link_layer, port ? port->link_layer : NULL, FNM_CASEFOLD) &&
           (!match->netdev || (port && rd_port_has_interface(port, match->netdev)));
}

bool rd_match_rate(const struct rd_port_match *match, const struct rd_host_port *port)
{
    return !match->has_rate || match->rate == rd_port_rate(port) || match->rate == port->rate_mbps;
}

static bool takes_device(const struct rd_port_match *match, const struct rd_host_device *device)
{
    RD_EACH (port, device->ports) {
        if (rd_match_names(match, device, port) && rd_match_rate(match, port))
            return true;
    }
    return !match->has_rate && rd_match_names(match, device, NULL);
}

bool rd_is_ignored(const struct rd_good_node *node, const struct rd_host_device *device)
{
    for (size_t i = 0; node && i < node->ignore.count; i++) {
        const struct rd_port_match *match = &node->ignore.items[i];

        if (depth_of(match) <= device->depth && takes_device(match, device))
            return true;
    }
    return false;
}

enum rd_depth rd_ignore_depth(const struct rd_good_node *node, const struct rd_host_device *device)
{
    enum rd_depth depth = RD_DEPTH_NONE;

    for (size_t i = 0; node && i < node->ignore.count; i++) {
        const struct rd_port_match *match = &node->ignore.items[i];

        if ((device->depth < RD_DEPTH_NAME || fits_identity(match, device)) &&
            (device->depth < RD_DEPTH_ROLE || !match->has_role || match->role == device->role))
            depth = MAX(depth, depth_of(match));
    }
    return depth;
}

bool rd_expects_role(const struct rd_good_node *node, enum rd_device_role role)
{
    for (size_t i = 0; node && i < node->expect.count; i++) {
        if (node->expect.items[i].match.has_role && node->expect.items[i].match.role == role)
            return true;
    }
    return false;
}
