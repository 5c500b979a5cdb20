/* SPDX-License-Identifier: MIT */
/* What else is on the PCI bus: GPUs, and cards that have no RDMA device. */
#include "common/host/links.h"
#include "common/host/pci.h"
#include "common/host/read.h"
#include "common/host/sysfs.h"
#include "protocol/value.h"

enum {
    VENDOR_AMD = 0x1002,
    VENDOR_NVIDIA = 0x10de,
    VENDOR_MELLANOX = 0x15b3,

    BASE_CLASS_NETWORK = 0x02,
    BASE_CLASS_DISPLAY = 0x03,
    BASE_CLASS_ACCELERATOR = 0x12,
    CLASS_INFINIBAND = 0x0207,
    CLASS_SERIAL_INFINIBAND = 0x0c06,
    MAX_CLASS = 0xffffff, /* the last byte is the programming interface */
};

/* Other vendors' Ethernet cards do not say by their ids whether they have RDMA. */
static bool is_rdma_card(const struct rd_host *host, const struct rd_pci_function *function,
                         uint32_t class)
{
    if (class == CLASS_INFINIBAND || class == CLASS_SERIAL_INFINIBAND)
        return true;
    if (class >> 8 != BASE_CLASS_NETWORK)
        return false;
    RD_EACH (device, host->devices) {
        if (function->device_id && device->pci.vendor_id == function->vendor_id &&
            device->pci.device_id == function->device_id)
            return true;
    }
    return function->vendor_id == VENDOR_MELLANOX;
}

/*
 * The second function of a bond loses its RDMA device. If the interface is in another network
 * namespace, its folder is empty, and it may be in a bond there.
 */
static bool may_be_bonded(const char *folder)
{
    g_autoptr(GPtrArray) netdevs = rd_folder_names(folder, "net");

    for (guint i = 0; i < netdevs->len; i++) {
        g_autofree char *mark = g_build_filename("net", netdevs->pdata[i], "bonding_slave", NULL);

        if (rd_path_exists(folder, mark))
            return true;
    }
    return netdevs->len == 0 && rd_path_exists(folder, "net");
}

static bool is_idle(const char *folder, const struct rd_pci_function *function,
                    const struct rd_good_node *node)
{
    const char *driver = function->driver ? function->driver : "";
    struct rd_host_device device = {.name = "", .depth = RD_DEPTH_NAME, .pci = *function};

    return !g_strrstr(driver, "vfio") && !g_str_equal(driver, "pci-stub") &&
           !may_be_bonded(folder) && !rd_is_ignored(node, &device);
}

static void read_function(struct rd_host *host, const char *folder, const struct rd_good_node *node)
{
    struct rd_source source = {folder, &host->gaps, false};
    uint32_t class = rd_source_figure(&source, "class", MAX_CLASS) >> 8;
    bool computes = class >> 8 == BASE_CLASS_DISPLAY || class >> 8 == BASE_CLASS_ACCELERATOR;

    if (!computes && class >> 8 != BASE_CLASS_NETWORK && class != CLASS_SERIAL_INFINIBAND)
        return;

    struct rd_pci_function function = {.address = g_path_get_basename(folder),
                                       .driver = rd_link_target(folder, "driver")};

    rd_pci_read_ids(folder, &function, &host->gaps);
    if (computes && (function.vendor_id == VENDOR_NVIDIA || function.vendor_id == VENDOR_AMD)) {
        rd_pci_read_path(folder, &function, &host->gaps);
        *RD_LIST_APPEND(host->gpus) = function;
    } else if (is_rdma_card(host, &function, class) && is_idle(folder, &function, node)) {
        rd_pci_read_path(folder, &function, &host->gaps);
        *RD_LIST_APPEND(host->idle_cards) = function;
    } else {
        rd_value_clear(rd_pci_function_record(), &function);
    }
}

void rd_host_read_bus(struct rd_host *host, const struct rd_good_node *node)
{
    g_autofree char *bus = rd_sysfs_path("bus/pci/devices");
    g_autoptr(GPtrArray) addresses = rd_folder_names(bus, NULL);

    for (guint i = 0; i < addresses->len; i++) {
        g_autofree char *folder = g_build_filename(bus, addresses->pdata[i], NULL);

        if (!rd_path_exists(folder, "physfn") && !rd_path_exists(folder, "infiniband"))
            read_function(host, folder, node);
    }
}
