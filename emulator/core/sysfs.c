/* SPDX-License-Identifier: MIT */
/* Keeps the plain files that stand in for /sys. Paths are relative to the state folder. */

#include "emulator/core/device.h"
#include "emulator/wire.h"

#include <inttypes.h>

#define PCI_ROOT "devices/pci0000:00"

#define COUNTER_PATH(id, path) path,
static const char *const counter_paths[] = {COUNTERS(COUNTER_PATH)};

/* Counters that stay 0, because the emulator never has these errors. */
static const char *const idle_counters[] = {
    "counters/VL15_dropped",
    "counters/excessive_buffer_overrun_errors",
    "counters/link_error_recovery",
    "counters/local_link_integrity_errors",
    "counters/port_rcv_constraint_errors",
    "counters/port_rcv_errors",
    "counters/port_rcv_remote_physical_errors",
    "counters/port_rcv_switch_relay_errors",
    "counters/port_xmit_constraint_errors",
    "counters/port_xmit_wait",
    "counters/symbol_error",
    "hw_counters/duplicate_request",
    "hw_counters/implied_nak_seq_err",
    "hw_counters/out_of_sequence",
    "hw_counters/packet_seq_err",
};

static void make_parent(const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);

    g_mkdir_with_parents(parent, 0755);
}

/* Replaces a file atomically. The temporary file lies elsewhere, where no listing shows it. */
static G_GNUC_PRINTF(3, 4) void put(const char *dir, const char *name, const char *format, ...)
{
    g_autofree char *path = g_build_filename(dir, name, NULL);
    int fd = open("sys/.new", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    va_list arguments;
    bool written;

    va_start(arguments, format);
    written = fd >= 0 && vdprintf(fd, format, arguments) >= 0 && write(fd, "\n", 1) == 1;
    va_end(arguments);
    close_fd(&fd);
    make_parent(path);
    if (!written || rename("sys/.new", path) < 0)
        g_printerr("rdmad-emu: cannot write %s/%s: %s\n", state_dir, path, g_strerror(errno));
}

static void drop(const char *dir, const char *name)
{
    g_autofree char *path = g_build_filename(dir, name, NULL);

    unlink(path);
}

static G_GNUC_PRINTF(3, 4) void put_link(const char *dir, const char *name, const char *format, ...)
{
    g_autofree char *path = g_build_filename(dir, name, NULL);
    g_autofree char *target = NULL;
    va_list arguments;

    va_start(arguments, format);
    target = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    make_parent(path);
    if (symlink(target, path) < 0 && errno != EEXIST)
        g_printerr("rdmad-emu: cannot link %s/%s: %s\n", state_dir, path, g_strerror(errno));
}

static char *pci_dir(const struct device *device)
{
    return g_strdup_printf("sys/" PCI_ROOT "/%s", device->pci_address);
}

static char *ib_dir(const struct device *device, const char *below)
{
    return g_strdup_printf("sys/" PCI_ROOT "/%s/infiniband/%s/%s", device->pci_address,
                           device->name, below);
}

static char *node_dir(const struct device *device)
{
    return g_strdup_printf("sys/" PCI_ROOT "/%s/infiniband_verbs/uverbs%u", device->pci_address,
                           device->index);
}

static char *net_dir(const struct device *device)
{
    return g_strdup_printf("sys/" PCI_ROOT "/%s/net/%s", device->pci_address, device->netdev);
}

unsigned sysfs_ifindex(const char *netdev)
{
    g_autofree char *by_name = g_strdup_printf("netdevs/name-%s", netdev);
    g_autofree char *known = g_file_read_link(by_name, NULL);
    g_autofree char *by_index = NULL;
    static unsigned next = WIRE_FIRST_IFINDEX;

    if (!netdev[0])
        return 0;
    if (known)
        return strtoul(known, NULL, 10);
    by_index = g_strdup_printf("index-%u", next);
    put_link(".", by_name, "%u", next);
    put_link("netdevs", by_index, "%s", netdev);
    return next++;
}

void sysfs_create(void)
{
    g_mkdir_with_parents("sys/class/infiniband", 0755);
    g_mkdir_with_parents("sys/bus/pci/drivers/mlx5_core", 0755);
    put("sys/class/infiniband_verbs", "abi_version", "6");
}

/* For a code that names no rate, reading the file fails. */
static void put_rate(const struct device *device, const char *port)
{
    static const struct {
        const char *name;
        unsigned tenths; /* of a Gbit/s per lane */
    } speeds[] = {{"SDR", 25},  {"DDR", 50},  {"QDR", 100},  {"FDR10", 100}, {"FDR", 140},
                  {"EDR", 250}, {"HDR", 500}, {"NDR", 1000}, {"XDR", 2000}};
    static const unsigned lanes[] = {1, 4, 8, 12, 2};

    for (size_t s = 0; s < G_N_ELEMENTS(speeds); s++) {
        for (size_t w = 0; w < G_N_ELEMENTS(lanes); w++) {
            unsigned rate = speeds[s].tenths * lanes[w];

            if (device->attr[ATTR_ACTIVE_SPEED] != BIT(s) ||
                device->attr[ATTR_ACTIVE_WIDTH] != BIT(w))
                continue;
            put(port, "rate", "%u%s Gb/sec (%uX %s)", rate / 10, rate % 10 ? ".5" : "", lanes[w],
                speeds[s].name);
            return;
        }
    }
    drop(port, "rate");
}

static void put_netdev(const struct device *device)
{
    g_autofree char *dir = net_dir(device);
    const uint8_t *mac = device->mac;
    uint64_t mtu = device->attr[ATTR_ACTIVE_MTU];

    put(dir, "ifindex", "%u", sysfs_ifindex(device->netdev));
    put(dir, "dev_port", "0");
    put(dir, "operstate", "%s", device_is_active(device) ? "up" : "down");
    put(dir, "carrier_down_count", "%" PRIu64, device->counters[COUNTER_LINK_DOWNED]);
    /* The usual size of a network device whose port has that RDMA MTU. */
    put(dir, "mtu", "%" PRIu64, mtu == 1024 ? 1500 : mtu + 104);
    put(dir, "address", "%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2], mac[3], mac[4],
        mac[5]);
}

void sysfs_update_port(const struct device *device)
{
    g_autofree char *port = ib_dir(device, "ports/1");
    bool ethernet = device->attr[ATTR_ETHERNET];
    const char *down = ethernet ? "3: Disabled" : "2: Polling";

    if (device->vfio)
        return;
    put(port, "state", "%s", device_is_active(device) ? "4: ACTIVE" : "1: DOWN");
    put(port, "phys_state", "%s", device_is_active(device) ? "5: LinkUp" : down);
    put(port, "link_layer", "%s", ethernet ? "Ethernet" : "InfiniBand");
    put(port, "lid", "0x%" PRIx64, device->attr[ATTR_LID]);
    put(port, "lid_mask_count", "0");
    put(port, "sm_lid", "0x%x", !ethernet);
    put(port, "sm_sl", "0");
    put_rate(device, port);
    put_netdev(device);
}

void sysfs_update_gids(const struct device *device)
{
    g_autofree char *gids = ib_dir(device, "ports/1/gids");
    g_autofree char *types = ib_dir(device, "ports/1/gid_attrs/types");
    g_autofree char *netdevs = ib_dir(device, "ports/1/gid_attrs/ndevs");

    if (device->vfio)
        return;
    g_mkdir_with_parents(types, 0755);
    g_mkdir_with_parents(netdevs, 0755);
    for (unsigned i = 0; i < device->attr[ATTR_GID_TBL_LEN]; i++) {
        const struct gid_entry *entry = &device->gids[i];
        g_autofree char *name = g_strdup_printf("%u", i);
        char text[GID_TEXT_SIZE];

        if (entry->valid)
            put(types, name, "%s", entry->type == IBV_GID_TYPE_ROCE_V2 ? "RoCE v2" : "IB/RoCE v1");
        else
            drop(types, name);
        if (sysfs_ifindex(entry->netdev))
            put(netdevs, name, "%s", entry->netdev);
        else
            drop(netdevs, name);
        put(gids, name, "%s", gid_format(entry->gid.raw, text));
    }
}

void sysfs_update_counters(struct device *device)
{
    g_autofree char *port = NULL;

    if (device->vfio)
        return;
    for (size_t i = 0; device->state != DEVICE_UNPLUGGED && i < COUNTER_COUNT; i++) {
        uint64_t value = device->counters[i];

        if (i == COUNTER_XMIT_BYTES || i == COUNTER_RCV_BYTES)
            value /= 4; /* the files count words */
        if (value == device->published[i])
            continue;
        if (!port)
            port = ib_dir(device, "ports/1");
        put(port, counter_paths[i], "%" PRIu64, value);
        device->published[i] = value;
    }
}

static void add_pci_function(const struct device *device)
{
    g_autofree char *dir = pci_dir(device);
    const char *driver = device->vfio ? "vfio-pci" : "mlx5_core";
    unsigned part = device->attr[ATTR_VENDOR_PART_ID];

    put(dir, "vendor", "0x15b3");
    put(dir, "device", "0x%04x", part);
    put(dir, "class", "0x020000");
    put(dir, "numa_node", "-1");
    put(dir, "modalias", "pci:v000015B3d%08Xsv000015B3sd00000000bc02sc00i00", part);
    put(dir, "uevent", "DRIVER=%s\nPCI_ID=15B3:%04X\nPCI_SLOT_NAME=%s", driver, part,
        device->pci_address);
    put_link(dir, "driver", "../../../bus/pci/drivers/%s", driver);
    put_link(dir, "subsystem", "../../../bus/pci");
}

static void add_ib_device(struct device *device)
{
    g_autofree char *dir = ib_dir(device, "");
    g_autofree char *port = ib_dir(device, "ports/1");
    union ibv_gid guid = {.global.interface_id = htobe64(device->attr[ATTR_NODE_GUID])};
    char text[GID_TEXT_SIZE];
    const char *guid_text = gid_format(guid.raw, text) + GID_TEXT_SIZE / 2;

    put(dir, "node_type", "1: CA");
    put(dir, "node_guid", "%s", guid_text);
    put(dir, "sys_image_guid", "%s", guid_text);
    put(dir, "node_desc", "rdmad-emu %s", device->name);
    put(dir, "fw_ver", "%d.%d.%d", FIRMWARE_MAJOR, FIRMWARE_MINOR, FIRMWARE_BUILD);
    put(dir, "hca_type", "MT%" PRIu64, device->attr[ATTR_VENDOR_PART_ID]);
    put(dir, "hw_rev", "0x0");
    put(dir, "board_id", "RDMAD_EMU");
    put_link(dir, "device", "../../../%s", device->pci_address);

    for (unsigned i = 0; i < device->attr[ATTR_PKEY_TBL_LEN]; i++) {
        g_autofree char *name = g_strdup_printf("pkeys/%u", i);

        put(port, name, "0x%04x", i ? 0 : 0xffff);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(idle_counters); i++)
        put(port, idle_counters[i], "0");
    put(port, "hw_counters/lifespan", "10");
    memset(device->published, 0xff, sizeof(device->published));
    sysfs_update_counters(device);
    sysfs_update_gids(device);
    sysfs_update_port(device);
}

static void link_ib_device(const struct device *device)
{
    g_autofree char *node = node_dir(device);

    put_link("sys/class/infiniband", device->name, "../../" PCI_ROOT "/%s/infiniband/%s",
             device->pci_address, device->name);
    put(node, "ibdev", "%s", device->name);
}

/* The links under class/ come last, so that a device that is found is complete. */
void sysfs_add(struct device *device)
{
    g_autofree char *node = node_dir(device);
    g_autofree char *net = net_dir(device);
    const char *address = device->pci_address;

    add_pci_function(device);
    add_ib_device(device);
    put(node, "abi_version", "1");
    put(node, "dev", "%d:%u", WIRE_UVERBS_MAJOR, WIRE_UVERBS_FIRST_MINOR + device->index);
    put_link(node, "device", "../../../%s", address);
    put_link(net, "device", "../../../%s", address);

    put_link("sys/bus/pci/devices", address, "../../../" PCI_ROOT "/%s", address);
    put_link("sys/class/net", device->netdev, "../..%s", net + strlen("sys"));
    put(node, "ibdev", "%s", device->name);
    /* libibverbs skips a node until its device is there, so the last link completes both. */
    put_link("sys/class/infiniband_verbs", strrchr(node, '/'), "../..%s", node + strlen("sys"));
    link_ib_device(device);
}

void sysfs_add_vfio(const struct device *device)
{
    g_autofree char *dir = pci_dir(device);
    const char *address = device->pci_address;

    add_pci_function(device);
    put_link(dir, "iommu_group", "../../../kernel/iommu_groups/%u", device->index);
    put_link(WIRE_VFIO_DRIVER_DIR, address, "../../../../" PCI_ROOT "/%s", address);
    put_link("sys/bus/pci/devices", address, "../../../" PCI_ROOT "/%s", address);
}

void sysfs_remove(const struct device *device)
{
    g_autofree char *node = node_dir(device);
    g_autofree char *dir = pci_dir(device);

    drop("sys/class/infiniband", device->name);
    drop("sys/class/infiniband_verbs", strrchr(node, '/'));
    drop("sys/class/net", device->netdev);
    drop("sys/bus/pci/devices", device->pci_address);
    remove_tree(dir);
}

/* Both names lead to the device until the node has the new one, so it is never missed. */
void sysfs_rename(struct device *device, const char *name)
{
    g_autofree char *old_name = g_strdup(device->name);
    g_autofree char *old_dir = ib_dir(device, "");
    g_autofree char *from = g_canonicalize_filename(old_dir, state_dir);
    g_autofree char *home = g_path_get_dirname(from);
    g_autofree char *to = g_build_filename(home, name, NULL);

    g_strlcpy(device->name, name, sizeof(device->name));
    put_link(home, name, "%s", name);
    /* After the exchange the old name is the link, and it points at the new. */
    if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_EXCHANGE) < 0) {
        unlink(to);
        rename(from, to);
    }
    link_ib_device(device);
    drop("sys/class/infiniband", old_name);
    unlink(from);
}
