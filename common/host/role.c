/* SPDX-License-Identifier: MIT */
/* Tells a card from the other things in class/infiniband. */
#include "common/host/role.h"

#include "common/host/links.h"
#include "common/host/sample.h"
#include "common/host/sysfs.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define VENDOR_MELLANOX 0x15b3
#define NVSWITCH_BOARD "MT_0000001121"
#define NVSWITCH_MARK "SMDL=SW_MNG"
#define FUNCTIONS_IN_SLOT 8

/* A subfunction is an auxiliary device in the folder of its card. */
static char *parent_of(const char *function)
{
    if (!rd_path_exists(function, "sfnum"))
        return rd_link_target(function, "physfn");

    g_autofree char *above = g_build_filename(function, "..", NULL);
    g_autofree char *real = realpath(above, NULL);

    return real ? g_path_get_basename(real) : NULL;
}

/* The kernel gives an SMI sub-device no uverbs node, while its parent on the function has one. */
static bool is_sub_device(const char *function, const char *name)
{
    g_autoptr(GPtrArray) nodes = rd_folder_names(function, "infiniband_verbs");
    bool has_parent = false;

    for (guint i = 0; i < nodes->len; i++) {
        g_autofree char *node =
            g_build_filename(function, "infiniband_verbs", nodes->pdata[i], NULL);
        g_autofree char *owner = rd_file_text(node, "ibdev");

        if (!owner || g_str_equal(owner, name))
            return false;
        has_parent = true;
    }
    return has_parent;
}

static bool has_nvswitch_mark(const char *vpd_path)
{
    char vpd[1024];
    int fd = open(vpd_path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return false;

    ssize_t length = read(fd, vpd, sizeof(vpd));

    close(fd);
    return length > 0 && memmem(vpd, length, NVSWITCH_MARK, strlen(NVSWITCH_MARK));
}

/* Only root may read the vital product data, and only some functions of the slot have the mark. */
static bool leads_to_nvswitch(const char *function, const struct rd_host_device *device)
{
    const char *address = device->pci.address;

    if (g_strcmp0(device->board_id, NVSWITCH_BOARD) == 0)
        return true;
    if (!address || device->pci.vendor_id != VENDOR_MELLANOX)
        return false;
    for (int i = 0; i < FUNCTIONS_IN_SLOT; i++) {
        g_autofree char *vpd =
            g_strdup_printf("%s/../%.*s%d/vpd", function, (int)strlen(address) - 1, address, i);

        if (has_nvswitch_mark(vpd))
            return true;
    }
    return false;
}

static bool has_files(const char *device_path, uint32_t port, const char *table)
{
    g_autofree char *path = g_strdup_printf("%s/ports/%u/%s", device_path, port, table);
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);

    return folder && g_dir_read_name(folder);
}

/* With a GID table of length 0 the port can only send raw Ethernet frames. */
static bool lacks_rdma(const char *device_path, const struct rd_host_port *port)
{
    return port->protocol == RD_PROTOCOL_ROCE && !has_files(device_path, port->number, "gids") &&
           !has_files(device_path, port->number, "gid_attrs/types");
}

void rd_role_read(const char *device_path, struct rd_host_device *device)
{
    g_autofree char *function = g_build_filename(device_path, "device", NULL);
    const struct rd_host_port *port = device->ports.items;

    device->parent = parent_of(function);
    if (device->parent)
        device->role = RD_DEVICE_VIRTUAL_FUNCTION;
    else if (port && lacks_rdma(device_path, port))
        device->role = RD_DEVICE_REPRESENTOR;
    else if (port && port->protocol == RD_PROTOCOL_INFINIBAND &&
             (is_sub_device(function, device->name) || leads_to_nvswitch(function, device)))
        device->role = RD_DEVICE_MANAGEMENT;
    else
        device->role = RD_DEVICE_CARD;
}
