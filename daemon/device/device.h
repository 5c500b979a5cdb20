/* SPDX-License-Identifier: MIT */
/* The table of devices. */
#pragma once

#include "daemon/base/quota.h"
#include "daemon/device/inventory.h"

#include <pthread.h>

struct rd_call;
struct rd_context;
struct rd_vfio;

/* One appearance of a device. If it comes back after it has gone, it is a new one. */
struct rd_device {
    const char *_Atomic name; /* interned, so any thread may use it through a rename */
    uint64_t node_guid;
    struct ibv_device *verbs;
    void *listing;    /* a reference that keeps `verbs` valid */
    ino_t sysfs_node; /* when it was first listed */
    bool is_mlx5;
    struct rd_vfio *vfio; /* NULL for a device with a kernel driver */

    bool is_usable;
    bool is_retired;
    char *problem;                  /* why it is not usable; NULL during the first try */
    struct rd_context *own_context; /* the daemon's own context, for events and queries */
    GQueue contexts;
    struct rd_pool memory;      /* what dm objects take */
    struct rd_device_info info; /* fixed once usable; without the name and the ports */

    pthread_mutex_t ports_lock; /* guards the next two, which workers read */
    struct rd_ports *ports;
    bool ports_are_stale;

    /* The monitor's. */
    struct event *retry_timer;
    unsigned int failed_opens;
    bool is_refreshing;
    unsigned int refreshes_due; /* reads of the ports that have yet to start */
    GArray *gid_event_ports;    /* uint32_t: ports whose GID events await a refresh */
    GArray *departed_gids;      /* rd_gid_entry */
};

/*
 * Enters it in the table, which holds a reference until rd_device_unlist(). A VFIO device has NULL
 * for the first two.
 */
struct rd_device *rd_device_add(struct ibv_device *verbs, void *listing, const char *name);
void rd_device_unlist(struct rd_device *device);

struct rd_device *rd_device_ref(struct rd_device *device);
void rd_device_unref(struct rd_device *device);

/* The inode of its folder, which tells one appearance from the next; 0 if it has gone. */
ino_t rd_sysfs_node(const struct ibv_device *verbs);

/* Takes over a list from ibv_get_device_list(), and returns a reference to it. */
void *rd_listing_new(struct ibv_device **list);
void rd_listing_unref(void *listing);

/* Sorted by name. */
const GPtrArray *rd_devices(void);
size_t rd_usable_device_count(void);

/* By name, PCI address, GUID or netdev. `error` may be NULL. */
struct rd_device *rd_device_find(const char *text, struct rd_error *error);
struct rd_device *rd_device_find_usable(const char *text, struct rd_error *error);

/* Whether a port or a GID of a usable device belongs to that network interface. */
bool rd_device_has_netdev(const struct rd_device *device, const char *text);

static inline const struct ibv_device_attr *rd_device_attr(const struct rd_device *device)
{
    return &device->info.attr.orig_attr;
}

/*
 * The ports as last read, or read now through `verbs` if a change has been signalled since. On a
 * worker. The caller unrefs them.
 */
int rd_device_ports(struct rd_device *device, struct ibv_context *verbs, struct rd_ports **ports);

/* Takes over `ports`, which may be NULL to keep the old ones. */
void rd_device_set_ports(struct rd_device *device, struct rd_ports *ports, bool are_stale);

/* Closes a context's `verbs`, if it is open. On a worker. */
void rd_device_close(struct rd_context *context);

/* While planning: refuses a call that its device cannot serve, or not for this caller. */
int rd_device_check_call(struct rd_call *call);

/* On a worker, after each call. Ends the daemon if the device's replies are now out of step. */
void rd_device_vet_outcome(const struct rd_device *device, int r);

/* Raises device_hung. For a VFIO device, that ends the daemon. */
void rd_device_report_hang(const struct rd_device *device, const char *during);

/* A path under the device's folder in sysfs. The caller frees it. */
char *rd_device_path(const struct rd_device *device, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The trimmed text of a file under that folder, or NULL. The caller frees it. */
char *rd_device_text(const struct rd_device *device, const char *format, ...) G_GNUC_PRINTF(2, 3);
