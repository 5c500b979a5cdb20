/* SPDX-License-Identifier: MIT */
/* What the host model says of each device: its role, and whether the settings ignore it. */
#pragma once

#include "common/host/read.h"
#include "daemon/device/device.h"

/* On a worker: the facts down to the role, or as far as it took `node` to ignore the device. */
struct rd_host_device *rd_identity_read(const char *name, const struct rd_good_node *node);

/* The rest is for the loop. */

/* Takes over the result of rd_identity_read(). */
void rd_device_set_identity(struct rd_device *device, struct rd_host_device *identity);

/* Has the depth RD_DEPTH_NONE until it has been read, and always for a device bound to VFIO. */
const struct rd_host_device *rd_device_identity(const struct rd_device *device);

bool rd_device_is_ignored(const struct rd_device *device);

/* `r` is the outcome of the latest try to open it. */
void rd_device_note_open(struct rd_device *device, int r);

/* Takes over a deeper reading of the device, which replaces the last. */
void rd_device_set_facts(struct rd_device *device, struct rd_host_device *facts);

/* That reading, or else the identity. */
struct rd_host_device *rd_device_facts(const struct rd_device *device);

/* The role of the devices that jobs use on this host: see rd_host_job_role(). */
enum rd_device_role rd_job_role(void);

/* Whether a usable device has an active port with a routable address in our network namespace. */
bool rd_device_is_in_service(const struct rd_device *device);

/*
 * rd_device, borrowed: the usable devices of that role. Most virtual functions wait for a pod or
 * have left for one, so if some are in service, it is only those. The caller
 * unrefs the array.
 */
GPtrArray *rd_job_devices(void);

/* Has `listener` called whenever an identity, or the outcome of opening a device, has changed. */
void rd_identities_listen(void (*listener)(void));
