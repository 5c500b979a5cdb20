/* SPDX-License-Identifier: MIT */
/* Scanning for devices, and following their arrivals, renames and removals. */
#include "daemon/device/discovery.h"

#include "common/host/sample.h"
#include "common/host/sysfs.h"
#include "daemon/base/job.h"
#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/base/options.h"
#include "daemon/base/settings.h"
#include "daemon/core/kind.h"
#include "daemon/device/affected.h"
#include "daemon/device/events.h"
#include "daemon/device/identity.h"
#include "daemon/device/netlink.h"
#include "daemon/device/own_context.h"
#include "daemon/device/private.h"
#include "protocol/value.h"

#include <stdlib.h>
#include <string.h>

/*
 * libibverbs gives the same pointer for a device for as long as it is the same one, whatever its
 * name, and a new pointer when a name or a uverbs node is used again. So the pointer is the key.
 */
static struct {
    struct rd_job job;
    struct ibv_device **list;
    GPtrArray *names; /* the current name of each; "" if it cannot be read, NULL to skip it */
    int outcome;
} scan;

static struct event *timer;
static void (*scan_listener)(void);
static bool is_scanning, needs_scan, has_scanned, is_stopped;

/*
 * An SMI sub-device has no uverbs node, so libibverbs lists it with that of its card, whose name is
 * `owner`. Opening it would open the card a second time.
 */
static bool borrows_node(const struct ibv_device *verbs, const char *owner)
{
    g_autofree char *node = g_build_filename("device/infiniband_verbs", verbs->dev_name, NULL);

    return owner && !g_str_equal(owner, verbs->name) && rd_path_exists(verbs->ibdev_path, node);
}

static void list_devices(struct rd_job *job G_GNUC_UNUSED)
{
    errno = 0;
    scan.list = rd_options()->vfio_only ? NULL : ibv_get_device_list(NULL);
    scan.outcome = scan.list ? 0 : rd_options()->vfio_only ? -ENOSYS : rd_errno();
    scan.names = g_ptr_array_new_with_free_func(g_free);
    for (struct ibv_device **device = scan.list; device && *device; device++) {
        /* The library keeps the name that it saw first. */
        char *name = rd_file_text((*device)->dev_path, "ibdev");

        if (borrows_node(*device, name))
            g_clear_pointer(&name, g_free);
        else if (!name)
            name = g_strdup("");
        g_ptr_array_add(scan.names, name);
    }
}

static void retire(struct rd_device *device)
{
    rd_own_context_retire(device);
    rd_device_unlist(device);
}

/*
 * Short of descriptors or memory, libibverbs silently leaves a device out, and later lists it under
 * a new pointer. So a device that works is kept for as long as its own folder is in sysfs.
 */
static bool lives_on(const struct rd_device *device)
{
    return device->is_usable && device->private->sysfs_node &&
           device->private->sysfs_node == rd_sysfs_node(device->verbs);
}

static bool is_same(const struct rd_device *device, const struct ibv_device *verbs)
{
    if (!device->private->listing)
        return false;
    return device->verbs == verbs ||
           (strcmp(device->verbs->dev_path, verbs->dev_path) == 0 && lives_on(device));
}

static bool is_listed(const struct rd_device *device)
{
    for (struct ibv_device **listed = scan.list; listed && *listed; listed++) {
        if (*listed == device->verbs)
            return true;
    }
    return lives_on(device);
}

static void drop_missing(void)
{
    const GPtrArray *devices = rd_devices();

    for (guint i = devices->len; i-- > 0;) {
        struct rd_device *device = devices->pdata[i];

        if (!device->private->listing || is_listed(device))
            continue;

        g_autoptr(GPtrArray) affected = rd_affected_objects(device, 0);

        if (device->is_usable || !rd_device_is_ignored(device))
            rd_event_emit(
                &(struct rd_event){&rd_device_removed_event, device, .affected = affected},
                "%s has been removed.", device->name);
        retire(device);
    }
}

static struct rd_device *find_known(const struct ibv_device *verbs)
{
    const GPtrArray *devices = rd_devices();

    for (guint i = 0; i < devices->len; i++) {
        if (is_same(devices->pdata[i], verbs))
            return devices->pdata[i];
    }
    return NULL;
}

static void rename_device(struct rd_device *device, const char *name)
{
    struct rd_renaming renaming = {.old_name = (char *)device->name};

    device->name = g_intern_string(name);
    rd_event_emit(&(struct rd_event){&rd_device_renamed_event, device, .details = &renaming},
                  "%s is now called %s.", renaming.old_name, name);
    rd_own_context_identify(device);
    rd_own_context_refresh(device);
}

static struct rd_device *add_listed(struct ibv_device *verbs, void *listing, const char *name)
{
    struct rd_device *device = rd_device_add(rd_provider_for(verbs), name, NULL);

    device->verbs = verbs;
    device->private->listing = g_rc_box_acquire(listing);
    return device;
}

/* The next appearance of the same device, which the caller starts once this one is retired. */
static struct rd_device *add_successor(const struct rd_device *device, const char *problem)
{
    struct rd_device *successor = add_listed(device->verbs, device->private->listing, device->name);

    successor->node_guid = device->node_guid;
    successor->shares_guid = device->shares_guid;
    successor->problem = g_strdup(problem);
    successor->private->sysfs_node = device->private->sysfs_node;
    rd_value_free(rd_host_device_record(), successor->private->identity);
    successor->private->identity =
        rd_value_copy(rd_host_device_record(), rd_device_identity(device));
    return successor;
}

/* Closes a device that may still work, and returns its successor, which the caller starts. */
static struct rd_device *let_go(struct rd_device *device, const char *reason)
{
    struct rd_device *successor = add_successor(device, NULL);
    g_autoptr(GPtrArray) affected = rd_affected_objects(device, 0);

    device->is_released = true;
    rd_event_emit(&(struct rd_event){&rd_device_released_event, device, .affected = affected},
                  "%s is closed, because %s.", device->name, reason);
    retire(device);
    return successor;
}

/* A new setting destroys nobody's objects, so a device that is in use stays open until it is not.
 */
static void close_ignored(void)
{
    g_autoptr(GPtrArray) devices = g_ptr_array_copy((GPtrArray *)rd_devices(), NULL, NULL);

    for (guint i = 0; i < devices->len; i++) {
        struct rd_device *device = devices->pdata[i];

        if (!device->is_usable || !rd_device_is_ignored(device))
            continue;

        g_autoptr(GPtrArray) users = rd_device_users(device);

        if (users->len == 0) {
            rd_own_context_start(let_go(device, "the settings ignore it"));
        } else if (!device->private->has_warned_of_users) {
            rd_log(LOG_WARNING, "The settings ignore %s, but it stays open while it is in use.",
                   device->name);
            device->private->has_warned_of_users = true;
        }
    }
}

static void take_in(void *listing)
{
    for (guint i = 0; scan.list && i < scan.names->len; i++) {
        struct rd_device *device = find_known(scan.list[i]);
        const char *name = scan.names->pdata[i];

        if (!name)
            continue;
        if (!device) {
            device =
                add_listed(scan.list[i], listing, *name ? name : ibv_get_device_name(scan.list[i]));
            device->private->sysfs_node = rd_sysfs_node(scan.list[i]);
            rd_own_context_start(device);
        } else if (*name && strcmp(device->name, name) != 0) {
            rename_device(device, name);
        }
    }
}

static void on_scanned(struct rd_job *job G_GNUC_UNUSED)
{
    void *listing = scan.list ? rd_listing_new(scan.list) : NULL;

    /* ENOSYS: the kernel has no RDMA modules loaded. Any other failure proves nothing. */
    if (!is_stopped && (listing || scan.outcome == -ENOSYS)) {
        drop_missing();
        take_in(listing);
        close_ignored();
    } else if (!is_stopped) {
        rd_log(has_scanned ? LOG_DEBUG : LOG_WARNING, "The devices cannot be listed: %s.",
               g_strerror(-scan.outcome));
    }
    g_clear_pointer(&listing, rd_listing_unref);
    g_ptr_array_unref(scan.names);
    is_scanning = false;
    has_scanned = true;
    if (is_stopped)
        return;
    scan_listener();
    rd_timer_start(timer, needs_scan ? 0 : rd_settings()->rescan_interval_ms);
}

void rd_discovery_rescan(void)
{
    needs_scan = is_scanning;
    if (is_scanning || is_stopped)
        return;
    is_scanning = true;
    scan.job = (struct rd_job){.run = list_devices, .done = on_scanned};
    rd_job_start(&scan.job);
}

static void on_timer(int fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
    rd_discovery_rescan();
}

/* A new MTU or interface name raises no verbs event. NULL: any interface may have changed. */
static void on_link_change(const char *netdev)
{
    const GPtrArray *devices = rd_devices();

    for (guint i = 0; i < devices->len; i++) {
        struct rd_device *device = devices->pdata[i];

        /* Several devices can share an interface, and those of one being opened are not known. */
        if (!netdev || !device->is_usable || rd_device_has_netdev(device, netdev))
            rd_own_context_note_link_change(device);
        /* The setting may match an interface's new name. */
        if (!netdev &&
            rd_ignore_depth(&rd_settings()->node, rd_device_identity(device)) >= RD_DEPTH_ADDRESSES)
            rd_own_context_identify(device);
    }
}

void rd_discovery_start(void (*after_scan)(void))
{
    /* So that a destroy frees the library's own memory even when the device has gone. */
    setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", true);
    /* With this set, libmlx5 aborts when two threads meet. */
    unsetenv("MLX5_SINGLE_THREADED");
    scan_listener = after_scan;
    timer = rd_event_new(-1, 0, on_timer, NULL);
    if (!rd_options()->vfio_only)
        rd_netlink_listen(rd_discovery_rescan, on_link_change);
    rd_discovery_rescan();
}

bool rd_discovery_is_settled(void)
{
    const GPtrArray *devices = rd_devices();

    for (guint i = 0; i < devices->len; i++) {
        const struct rd_device *device = devices->pdata[i];

        if (!device->is_usable && !device->problem)
            return false;
    }
    return has_scanned;
}

void rd_discovery_note_failure(struct rd_device *device)
{
    if (!device->is_usable)
        return;

    struct rd_device *successor = add_successor(device, "It has reported a fatal error.");
    g_autoptr(GPtrArray) affected = rd_affected_objects(device, 0);
    /* The kernel reports this too when a virtual function is moved into a pod. */
    bool is_idle_function =
        rd_device_identity(device)->role == RD_DEVICE_VIRTUAL_FUNCTION && affected->len == 0;

    rd_event_emit(&(struct rd_event){&rd_device_fatal_event, device, .affected = affected,
                                     .is_routine = is_idle_function},
                  "%s has failed or is being removed, and its objects are lost.", device->name);
    retire(device);
    rd_own_context_start(successor);
    rd_discovery_rescan();
}

struct rd_device *rd_discovery_release(struct rd_device *device)
{
    if (device->private->released)
        return rd_device_ref(device->private->released);

    struct rd_device *closing = rd_device_ref(device);
    struct rd_device *successor = let_go(device, "an admin has released it");

    successor->private->released = rd_device_ref(closing);
    rd_own_context_start(successor);
    return closing;
}

bool rd_discovery_is_released(const struct rd_device *device)
{
    return device->private->released != NULL;
}

void rd_discovery_stop(void)
{
    const GPtrArray *devices = rd_devices();

    is_stopped = true;
    event_del(timer);
    while (devices->len > 0)
        retire(devices->pdata[0]);
}

static void reload(void)
{
    const GPtrArray *devices = rd_devices();

    for (guint i = 0; i < devices->len; i++) {
        struct rd_device *device = devices->pdata[i];

        g_clear_pointer(&device->private->released, rd_device_unref);
        rd_own_context_identify(device);
    }
}

RD_MODULE(discovery, .reload = reload);
