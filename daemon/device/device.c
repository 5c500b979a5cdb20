/* SPDX-License-Identifier: MIT */
/* The table of devices. */
#include "daemon/device/device.h"

#include "common/host/sample.h"
#include "daemon/device/events.h"
#include "daemon/vfio/vfio.h"
#include "protocol/format.h"
#include "protocol/value.h"

#include <infiniband/mlx5dv.h>
#include <string.h>
#include <sys/stat.h>

static GPtrArray *table;

ino_t rd_sysfs_node(const struct ibv_device *verbs)
{
    struct stat status;

    return stat(verbs->dev_path, &status) == 0 ? status.st_ino : 0;
}

void *rd_listing_new(struct ibv_device **list)
{
    return g_rc_box_dup(sizeof(list), &list);
}

static void free_list(void *listing)
{
    ibv_free_device_list(*(struct ibv_device ***)listing);
}

void rd_listing_unref(void *listing)
{
    g_rc_box_release_full(listing, free_list);
}

static int compare_names(const void *a, const void *b)
{
    return strverscmp((*(struct rd_device *const *)a)->name, (*(struct rd_device *const *)b)->name);
}

static GPtrArray *the_table(void)
{
    if (!table)
        table = g_ptr_array_new();
    return table;
}

const GPtrArray *rd_devices(void)
{
    g_ptr_array_sort(the_table(), compare_names);
    return table;
}

struct rd_device *rd_device_add(struct ibv_device *verbs, void *listing, const char *name)
{
    struct rd_device *device = g_rc_box_new0(struct rd_device);

    device->name = g_intern_string(name);
    device->verbs = verbs;
    device->listing = listing ? g_rc_box_acquire(listing) : NULL;
    device->is_mlx5 = verbs && mlx5dv_is_supported(verbs);
    device->memory = (struct rd_pool){"the device's memory", "device_memory", .is_bytes = true};
    device->gid_event_ports = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    device->departed_gids = g_array_new(FALSE, FALSE, sizeof(struct rd_gid_entry));
    pthread_mutex_init(&device->ports_lock, NULL);
    g_ptr_array_add(the_table(), device);
    return device;
}

void rd_device_unlist(struct rd_device *device)
{
    g_ptr_array_remove(table, device);
    rd_device_unref(device);
}

struct rd_device *rd_device_ref(struct rd_device *device)
{
    return g_rc_box_acquire(device);
}

static void clear(void *data)
{
    struct rd_device *device = data;

    rd_value_clear(rd_device_info_record(), &device->info);
    rd_ports_unref(device->ports);
    pthread_mutex_destroy(&device->ports_lock);
    g_array_unref(device->gid_event_ports);
    g_array_unref(device->departed_gids);
    g_free(device->problem);
    g_clear_pointer(&device->listing, rd_listing_unref);
    rd_vfio_free(device->vfio);
}

void rd_device_unref(struct rd_device *device)
{
    g_rc_box_release_full(device, clear);
}

size_t rd_usable_device_count(void)
{
    size_t count = 0;

    for (guint i = 0; i < the_table()->len; i++)
        count += ((struct rd_device *)table->pdata[i])->is_usable;
    return count;
}

static bool has_name(const struct rd_device *device, const char *text)
{
    return strcmp(device->name, text) == 0;
}

static bool has_guid(const struct rd_device *device, const char *text)
{
    uint64_t guid;

    return device->node_guid && rd_parse_guid(text, &guid) && guid == device->node_guid;
}

static bool has_pci_address(const struct rd_device *device, const char *text)
{
    const char *address = device->is_usable ? device->info.pci_address : NULL;

    if (device->vfio)
        address = device->name;

    /* lspci leaves out domain 0. */
    return address && (g_ascii_strcasecmp(address, text) == 0 ||
                       (g_str_has_prefix(address, "0000:") &&
                        g_ascii_strcasecmp(address + strlen("0000:"), text) == 0));
}

bool rd_device_has_netdev(const struct rd_device *device, const char *text)
{
    if (!device->is_usable)
        return false;
    RD_EACH (port, device->ports->ports) {
        if (g_strcmp0(port->netdev, text) == 0)
            return true;
    }
    RD_EACH (entry, device->ports->gids) {
        if (g_strcmp0(entry->netdev, text) == 0)
            return true;
    }
    return false;
}

static void refuse_unknown(const char *text, struct rd_error *error)
{
    const GPtrArray *devices = rd_devices();
    g_autoptr(GString) names = g_string_new(NULL);

    for (guint i = 0; i < devices->len; i++)
        g_string_append_printf(names, "%s%s", i ? ", " : "",
                               ((struct rd_device *)devices->pdata[i])->name);
    rd_fail(error, ENOENT, "There is no device \"%.100s\".", text);
    rd_error_field(error, "device");
    rd_error_hint(error, "This host has %s.", names->len ? names->str : "no RDMA device");
}

struct rd_device *rd_device_find(const char *text, struct rd_error *error)
{
    static bool (*const tests[])(const struct rd_device *, const char *) = {
        has_name, has_pci_address, has_guid, rd_device_has_netdev};

    for (size_t t = 0; t < G_N_ELEMENTS(tests); t++) {
        for (guint i = 0; i < the_table()->len; i++) {
            if (tests[t](table->pdata[i], text))
                return table->pdata[i];
        }
    }
    if (error)
        refuse_unknown(text, error);
    return NULL;
}

struct rd_device *rd_device_find_usable(const char *text, struct rd_error *error)
{
    struct rd_device *device = rd_device_find(text, error);

    if (!device || device->is_usable)
        return device;
    rd_fail(error, ENODEV, "%s cannot be used now. %s", device->name,
            device->problem ? device->problem : "It is being opened.");
    rd_error_field(error, "device");
    return NULL;
}

int rd_device_ports(struct rd_device *device, struct ibv_context *verbs, struct rd_ports **ports)
{
    pthread_mutex_lock(&device->ports_lock);
    *ports = device->ports_are_stale ? NULL : rd_ports_ref(device->ports);
    pthread_mutex_unlock(&device->ports_lock);
    return *ports ? 0 : rd_ports_read(device, verbs, ports);
}

void rd_device_set_ports(struct rd_device *device, struct rd_ports *ports, bool are_stale)
{
    struct rd_ports *old = ports ? device->ports : NULL;

    pthread_mutex_lock(&device->ports_lock);
    if (ports)
        device->ports = ports;
    device->ports_are_stale = are_stale;
    pthread_mutex_unlock(&device->ports_lock);
    rd_ports_unref(old);
}

void rd_device_close(struct rd_context *context)
{
    struct ibv_context *verbs = g_steal_pointer(&context->verbs);

    if (verbs && context->device->vfio)
        rd_vfio_close(context->device);
    else if (verbs)
        ibv_close_device(verbs);
}

int rd_device_check_call(struct rd_call *call)
{
    return call->device->vfio ? rd_vfio_check_call(call) : 0;
}

void rd_device_vet_outcome(const struct rd_device *device, int r)
{
    if (device->vfio)
        rd_vfio_vet_outcome(device, r);
}

void rd_device_report_hang(const struct rd_device *device, const char *during)
{
    rd_event_emit(&(struct rd_event){.type = &rd_device_hung_event, .device = device},
                  "%s has passed the deadline for %s.", device->name, during);
    if (device->vfio)
        rd_vfio_give_up(device, "its firmware does not answer a command");
}

char *rd_device_path(const struct rd_device *device, const char *format, ...)
{
    /* The library's own path keeps the old name after a rename, but has the right root. */
    g_autofree char *class = device->vfio ? g_strdup("/sys/bus/pci/devices")
                                          : g_path_get_dirname(device->verbs->ibdev_path);
    va_list args;

    va_start(args, format);
    g_autofree char *rest = g_strdup_vprintf(format, args);
    va_end(args);
    return g_build_filename(class, device->name, rest, NULL);
}

char *rd_device_text(const struct rd_device *device, const char *format, ...)
{
    g_autofree char *folder = rd_device_path(device, ".");
    va_list args;

    va_start(args, format);
    g_autofree char *file = g_strdup_vprintf(format, args);
    va_end(args);
    return rd_file_text(folder, file);
}
