/* SPDX-License-Identifier: MIT */
/* What an RDMA device's folder leads to. */
#include "common/host/links.h"

#include "common/host/sample.h"
#include "common/host/sysfs.h"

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

/* In switchdev mode the function also has an interface for each vport, named such as pf0vf3. */
static bool is_representor(const char *netdev)
{
    g_autofree char *name = rd_file_text(netdev, "phys_port_name");

    return name && g_pattern_match_simple("*pf*", name);
}

/* An IPoIB interface for another partition is linked to the port's own. */
static bool is_child(const char *netdev)
{
    uint64_t index, link;

    return rd_file_number(netdev, "ifindex", &index) && rd_file_number(netdev, "iflink", &link) &&
           index != link;
}

GPtrArray *rd_netdevs_of(const char *device_path, uint32_t port)
{
    GPtrArray *found = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *path = g_build_filename(device_path, "device/net", NULL);
    g_autoptr(GPtrArray) names = rd_folder_names(path, NULL);

    /* A software device names the interface it was put on. */
    char *parent = rd_file_text(device_path, "parent");

    if (parent)
        g_ptr_array_add(found, parent);
    for (guint i = 0; !parent && i < names->len; i++) {
        g_autofree char *netdev = g_build_filename(path, names->pdata[i], NULL);
        uint64_t index = 0;

        rd_file_number(netdev, "dev_port", &index);
        if (index + 1 == port && (names->len == 1 || !is_representor(netdev)))
            g_ptr_array_insert(found, is_child(netdev) ? -1 : 0, g_strdup(names->pdata[i]));
    }
    return found;
}

char *rd_netdev_of(const char *device_path, uint32_t port)
{
    g_autoptr(GPtrArray) netdevs = rd_netdevs_of(device_path, port);

    return netdevs->len ? g_ptr_array_steal_index(netdevs, 0) : NULL;
}
