/* SPDX-License-Identifier: MIT */
/* What kinds and providers need of a device beyond the core's table. */
#pragma once

#include "daemon/core/device.h"
#include "daemon/device/provider.h"

/* Adds a device that is yet to be opened. `provider_data` is the provider's own, or NULL. */
struct rd_device *rd_device_add(const struct rd_provider *provider, const char *name,
                                void *provider_data);
void *rd_provider_data(const struct rd_device *device);

/* Whether that network interface is a usable device's, lies above one of those, or is in its bond.
 */
bool rd_device_has_netdev(const struct rd_device *device, const char *text);

static inline const struct ibv_device_attr *rd_device_attr(const struct rd_device *device)
{
    return &device->info->attr.orig_attr;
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

/* A path under the device's folder in sysfs. The caller frees it. */
char *rd_device_path(const struct rd_device *device, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The trimmed text of a file under that folder, or NULL. The caller frees it. */
char *rd_device_text(const struct rd_device *device, const char *format, ...) G_GNUC_PRINTF(2, 3);
