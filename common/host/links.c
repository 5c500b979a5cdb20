/* SPDX-License-Identifier: MIT */
/* What an RDMA device's folder leads to. */
#include "common/host/links.h"

#include "common/host/sample.h"

char *rd_link_target(const char *folder, const char *name)
{
    g_autofree char *link = g_build_filename(folder, name, NULL);
    g_autofree char *target = g_file_read_link(link, NULL);

    return target ? g_path_get_basename(target) : NULL;
}

char *rd_pci_address_of(const char *device_path)
{
    g_autofree char *parent = rd_link_target(device_path, "device");

    return parent && g_pattern_match_simple("*:*:*.?", parent) ? g_steal_pointer(&parent) : NULL;
}

static char *netdev_of_function(const char *device_path, uint32_t port)
{
    g_autofree char *path = g_build_filename(device_path, "device/net", NULL);
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);

    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        g_autofree char *netdev = g_build_filename(path, name, NULL);
        uint64_t index = 0;

        rd_file_number(netdev, "dev_port", &index);
        if (index + 1 == port)
            return g_strdup(name);
    }
    return NULL;
}

char *rd_netdev_of(const char *device_path, uint32_t port)
{
    /* A software device names the interface it was put on. */
    char *parent = rd_file_text(device_path, "parent");

    return parent ? parent : netdev_of_function(device_path, port);
}
