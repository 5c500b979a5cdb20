/* SPDX-License-Identifier: MIT */
/* The table of devices, and the little that transactions need to know of one. */
#pragma once

#include "daemon/base/quota.h"

struct rd_call;
struct rd_device;

/* The device layer supplies these. */
struct rd_device_ops {
    /* Whether `text` is another name for it, such as its PCI address or a netdev. */
    bool (*has_alias)(const struct rd_device *device, const char *text);
    /* Whether the text names an interface above its own, such as a bond or a VLAN. */
    bool (*is_below)(const struct rd_device *device, const char *text);
    /* While planning: refuses a call that it cannot serve, or not for this caller. */
    int (*check_call)(struct rd_call *call);
    /* On a worker, after each call, with its outcome. */
    void (*after_call)(const struct rd_device *device, int r);
    void (*report_hang)(const struct rd_device *device, const char *during);
    void (*clear)(struct rd_device *device);
};

/* One appearance of a device. If it comes back after it has gone, it is a new one. */
struct rd_device {
    const struct rd_device_ops *ops;
    const char *_Atomic name; /* interned, so any thread may use it through a rename */
    uint64_t node_guid;
    bool shares_guid; /* another device has had it too, as virtual functions may */
    bool is_usable;
    bool is_retired;
    bool is_released;               /* it was retired although it still works */
    bool takes_capabilities;        /* an admin's jobs on it run with the daemon's capabilities */
    char *problem;                  /* why it is not usable; NULL during the first try */
    struct rd_context *own_context; /* the daemon's own, for events and queries */
    GQueue contexts;
    struct rd_pool memory; /* what is allocated on the adapter itself */

    /* The device layer's, and opaque to the core. */
    const struct rd_provider *provider;
    struct ibv_device *verbs;
    struct rd_device_info *info; /* fixed once usable; without the name and the ports */
    struct rd_ports *ports;      /* for the loop; workers call rd_device_ports() */
    struct rd_device_private *private;
};

/* Adds a new device to the table, which holds a reference until rd_device_unlist(). */
struct rd_device *rd_device_enter(const struct rd_device_ops *ops, const char *name);
void rd_device_unlist(struct rd_device *device);

struct rd_device *rd_device_ref(struct rd_device *device);
void rd_device_unref(struct rd_device *device);

/* Sorted by name. */
const GPtrArray *rd_devices(void);
size_t rd_usable_device_count(void);

/* By name, GUID, alias or upper interface; NULL also if that fits several. `error` may be NULL. */
struct rd_device *rd_device_find(const char *text, struct rd_error *error);
struct rd_device *rd_device_find_usable(const char *text, struct rd_error *error);
