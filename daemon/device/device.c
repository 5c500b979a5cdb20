/* SPDX-License-Identifier: MIT */
/* Devices: their names, their ports and their folders in sysfs. */
#include "daemon/device/device.h"

#include "common/host/sample.h"
#include "daemon/base/thread.h"
#include "daemon/device/events.h"
#include "daemon/device/private.h"
#include "protocol/value.h"

#include <string.h>
#include <sys/stat.h>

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

static bool has_pci_address(const struct rd_device *device, const char *text)
{
    /* One with no kernel driver has its address for a name. */
    const char *address = rd_device_has(device, &rd_kernel_verbs)
                              ? device->private->identity->pci.address
                              : device->name;

    /* lspci leaves out domain 0. */
    return address && (g_ascii_strcasecmp(address, text) == 0 ||
                       (g_str_has_prefix(address, "0000:") &&
                        g_ascii_strcasecmp(address + strlen("0000:"), text) == 0));
}

/* An interface that has one of its GIDs is its own, even if that lies above other devices too. */
static bool owns_netdev(const struct rd_device *device, const char *text)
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

static bool is_below(const struct rd_device *device, const char *text)
{
    if (!device->is_usable)
        return false;
    RD_EACH (port, device->ports->ports) {
        RD_EACH (name, port->interfaces) {
            if (g_str_equal(*name, text))
                return true;
        }
    }
    return false;
}

bool rd_device_has_netdev(const struct rd_device *device, const char *text)
{
    return owns_netdev(device, text) || is_below(device, text);
}

int rd_device_ports(struct rd_device *device, struct ibv_context *verbs, struct rd_ports **ports)
{
    rd_assert_on_worker();
    pthread_mutex_lock(&device->private->ports_lock);
    *ports = device->private->ports_are_stale ? NULL : rd_ports_ref(device->ports);
    pthread_mutex_unlock(&device->private->ports_lock);
    return *ports ? 0 : rd_ports_read(device, verbs, ports);
}

void rd_device_set_ports(struct rd_device *device, struct rd_ports *ports, bool are_stale)
{
    struct rd_ports *old = ports ? device->ports : NULL;

    pthread_mutex_lock(&device->private->ports_lock);
    if (ports)
        device->ports = ports;
    device->private->ports_are_stale = are_stale;
    pthread_mutex_unlock(&device->private->ports_lock);
    rd_ports_unref(old);
}

void rd_device_close(struct rd_context *context)
{
    rd_assert_on_worker();
    struct ibv_context *verbs = g_steal_pointer(&context->verbs);

    if (verbs)
        context->device->provider->driver->close(context->device, verbs);
}

static bool has_alias(const struct rd_device *device, const char *text)
{
    return has_pci_address(device, text) || owns_netdev(device, text);
}

static void after_call(const struct rd_device *device, int r)
{
    if (device->provider->driver->after_call)
        device->provider->driver->after_call(device, r);
}

static void report_hang(const struct rd_device *device, const char *during)
{
    rd_event_emit(&(struct rd_event){.type = &rd_device_hung_event, .device = device},
                  "%s has passed the deadline for %s.", device->name, during);
    if (device->provider->driver->after_hang)
        device->provider->driver->after_hang(device);
}

static void clear(struct rd_device *device)
{
    struct rd_device_private *private = device->private;

    if (device->provider->driver->clear)
        device->provider->driver->clear(device);
    rd_value_free(rd_device_info_record(), device->info);
    rd_value_free(rd_host_device_record(), private->identity);
    rd_value_free(rd_host_device_record(), private->facts);
    g_clear_pointer(&private->released, rd_device_unref);
    rd_ports_unref(device->ports);
    pthread_mutex_destroy(&private->ports_lock);
    g_array_unref(private->gid_event_ports);
    g_array_unref(private->departed_gids);
    g_clear_pointer(&private->listing, rd_listing_unref);
    g_free(private);
}

struct rd_device *rd_device_add(const struct rd_provider *provider, const char *name,
                                void *provider_data)
{
    static const struct rd_device_ops ops = {has_alias,  is_below,    rd_provider_check_call,
                                             after_call, report_hang, clear};
    struct rd_device *device = rd_device_enter(&ops, name);
    struct rd_device_private *private = device->private = g_new0(struct rd_device_private, 1);

    device->provider = provider;
    device->info = rd_value_new(rd_device_info_record());
    private->provider_data = provider_data;
    private->identity = rd_value_new(rd_host_device_record());
    private->identity->name = g_strdup(name);
    private->gid_event_ports = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    private->departed_gids = g_array_new(FALSE, FALSE, sizeof(struct rd_gid_entry));
    pthread_mutex_init(&private->ports_lock, NULL);
    return device;
}

void *rd_provider_data(const struct rd_device *device)
{
    return device->private->provider_data;
}

char *rd_device_path(const struct rd_device *device, const char *format, ...)
{
    const char *folder = device->provider->sysfs_folder;
    /* The library's own path keeps the old name after a rename, but has the right root. */
    g_autofree char *class =
        folder ? g_strdup(folder) : g_path_get_dirname(device->verbs->ibdev_path);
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
