/* SPDX-License-Identifier: MIT */
/* The devices and ports that the command line or the settings name. */
#include "client/rdmactl/doctor/wanted.h"

#include <string.h>

bool parse_named_port(const char *text, struct named_port *named)
{
    const char *slash = strchrnul(text, '/');
    guint64 number = 0;

    if (slash == text ||
        (*slash && !g_ascii_string_to_unsigned(slash + 1, 10, 1, UINT32_MAX, &number, NULL)))
        return false;
    *named = (struct named_port){.device = g_strndup(text, slash - text), .port = number};
    return true;
}

/* An interface names its own port, and not the device's others. */
static bool is_other_ports_interface(const char *name, const struct rd_host_device *device,
                                     const struct rd_host_port *port)
{
    if (g_str_equal(name, device->name) || rd_port_has_interface(port, name))
        return false;
    RD_EACH (other, device->ports)
        if (rd_port_has_interface(other, name))
            return true;
    return false;
}

bool names_port(const struct named_port *named, const struct rd_host_device *device,
                const struct rd_host_port *port)
{
    if (!rd_host_device_goes_by(device, named->device))
        return false;
    if (!port)
        return true;
    return named->port ? named->port == port->number
                       : !is_other_ports_interface(named->device, device, port);
}

const struct named_port *find_wanted(const struct facts *facts, const struct rd_host_device *device,
                                     const struct rd_host_port *port)
{
    RD_EACH (named, facts->wanted)
        if (names_port(named, device, port))
            return named;
    return NULL;
}

bool is_known_name(const struct rd_host *host, const char *name)
{
    RD_EACH (device, host->devices)
        if (rd_host_device_goes_by(device, name))
            return true;
    return false;
}
