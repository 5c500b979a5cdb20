/* SPDX-License-Identifier: MIT */
/*
 * A provider is a way to drive devices: the kernel's standard verbs, a vendor's additions to them,
 * or a driver in user space. It lists the features that it has, and each kind or method names the
 * one that it needs. A module registers its provider from its `start` hook.
 */
#pragma once

#include "daemon/core/kind.h"
#include "daemon/device/inventory.h"

struct rd_feature {
    const char *hint; /* for a caller whose device lacks it; may be NULL */
};

extern const struct rd_feature rd_kernel_verbs;    /* what a call needs if it names nothing */
extern const struct rd_feature rd_basic_verbs;     /* contexts, PDs and MRs on host memory */
extern const struct rd_feature rd_queries;         /* what a device and its ports report */
extern const struct rd_feature rd_shared_contexts; /* other processes can import a context */

/* The standard methods have fields that only mlx5 can serve, so these two are named here too. */
extern const struct rd_feature rd_mlx5_firmware; /* commands through DevX */
extern const struct rd_feature rd_mlx5_verbs;    /* the direct verbs that need the kernel driver */

/* How a device is opened, read and watched. Functions run on a worker unless they say otherwise. */
struct rd_driver_ops {
    /* The daemon's own context. NULL with errno set on failure. */
    struct ibv_context *(*open)(struct rd_device *device);
    void (*close)(struct rd_device *device, struct ibv_context *verbs); /* any of its contexts */
    /* Leaves out the name and the ports. */
    int (*read_info)(const struct rd_device *device, struct ibv_context *verbs,
                     struct rd_device_info *info);
    int (*read_port)(const struct rd_device *device, struct ibv_context *verbs,
                     struct rd_port *port);

    /* On the loop: start and stop relaying an open context's events. */
    void (*watch)(struct rd_context *context);
    void (*unwatch)(struct rd_context *context);

    /* The rest may be NULL. See rd_device_ops for the last four. */
    int (*read_gids)(const struct rd_device *device, struct ibv_context *verbs,
                     struct rd_ports *ports);
    const char *(*explain_open)(int r); /* on the loop: what to add to the errno's text */
    int (*check_call)(struct rd_call *call);
    void (*after_call)(const struct rd_device *device, int r);
    void (*after_hang)(const struct rd_device *device);
    void (*clear)(struct rd_device *device);
};

struct rd_provider {
    const struct rd_feature *const *features; /* ends with NULL */
    const char *hint; /* why it lacks all other features; NULL: each feature's own hint */
    const struct rd_driver_ops *driver;
    const struct rd_verbs_ops *verbs; /* NULL if it makes the standard objects in the usual way */
    const struct rd_leaf_ops *leaves; /* NULL if attachers' QPs cannot join scheduling leaves */

    /* Whether it takes a device that libibverbs lists. NULL for one that adds its own devices. */
    bool (*claims)(struct ibv_device *verbs);
    /* For one that adds its own devices: the sysfs folder in which they are found by name. */
    const char *sysfs_folder;
};

/* For the providers of devices that have a kernel driver. */
extern const struct rd_driver_ops rd_kernel_driver;

void rd_provider_register(const struct rd_provider *provider);

/* The provider that claims the device, or else that of the standard verbs. */
const struct rd_provider *rd_provider_for(struct ibv_device *verbs);

bool rd_device_has(const struct rd_device *device, const struct rd_feature *feature);

/* EOPNOTSUPP, saying that the device does not support `what`, if it lacks the feature. */
int rd_need(struct rd_call *call, const struct rd_feature *feature, const char *what);

/* Refuses a call whose method or kind needs a feature that its device lacks. */
int rd_provider_check_call(struct rd_call *call);
