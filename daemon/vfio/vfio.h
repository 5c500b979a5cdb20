/* SPDX-License-Identifier: MIT */
/*
 * Devices that are bound to vfio-pci, and have libmlx5 for their only driver. Such a device can be
 * opened once, so all of the daemon's contexts on it share one of the library's.
 */
#pragma once

#include "daemon/core/kind.h"
#include "daemon/device/device.h"

/* Enters the devices that --vfio names, and starts to open them. */
void rd_vfio_add_devices(void);
void rd_vfio_free(struct rd_vfio *vfio); /* accepts NULL */

/* On a worker. The first two return NULL with errno set, or a reference for rd_vfio_close(). */
struct ibv_context *rd_vfio_open(struct rd_device *device);
struct ibv_context *rd_vfio_share(struct rd_device *device);
void rd_vfio_close(struct rd_device *device);

/* What to add to the text of an errno from rd_vfio_open(). */
const char *rd_vfio_hint(int r);

/* Starts and stops serving an open device: its firmware's requests, its health and its port. */
void rd_vfio_watch(struct rd_device *device);
void rd_vfio_unwatch(struct rd_device *device);

/* lifeline.c */

/* Serves the firmware's requests and samples its health. False if the daemon is ending over it. */
bool rd_vfio_process_events(struct rd_device *device, struct ibv_context *verbs);

/* Ends the daemon, once clients have had a moment to hear why. `reason` follows "because". */
void rd_vfio_give_up(const struct rd_device *device, const char *reason);

/* On a worker: passes on the outcome of a call, unless the device's replies are now out of step. */
int rd_vfio_vet_outcome(const struct rd_device *device, int r);

/* offer.c */

/* Refuses a call that a VFIO device cannot serve, or not for this caller. */
int rd_vfio_check_call(struct rd_call *call);

/* firmware_inventory.c: what rd_device_info_read() and rd_ports_read() get from the kernel. */
int rd_vfio_read_info(const struct rd_device *device, struct ibv_context *verbs,
                      struct rd_device_info *info);
int rd_vfio_read_port(const struct rd_device *device, struct ibv_context *verbs,
                      struct rd_port *port);

/* direct_mr.c. Only the keys of such an MR are of use, and only the next call deregisters it. */
struct ibv_mr *rd_vfio_reg_mr(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
                              unsigned int access);

/* After a failure, `*has_lost_key` tells whether only the memory's mapping is left. */
int rd_vfio_dereg_mr(struct ibv_mr *shown, bool *has_lost_key);
