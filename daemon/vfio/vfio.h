/* SPDX-License-Identifier: MIT */
/*
 * Devices that are bound to vfio-pci, and have libmlx5 for their only driver. Such a device can be
 * opened once, so all of the daemon's contexts on it share one of the library's.
 */
#pragma once

#include "daemon/core/kind.h"
#include "daemon/device/device.h"

/* MSI-X vectors and event queues, which a kernel driver keeps to itself. */
extern const struct rd_feature rd_vfio_interrupts;

/* Serves the firmware's requests and samples its health. False if the daemon is ending over it. */
bool rd_vfio_process_events(struct rd_device *device, struct ibv_context *verbs);

/* The members of rd_driver_ops and rd_verbs_ops that other files of this folder define. */
int rd_vfio_check_call(struct rd_call *call);
void rd_vfio_after_call(const struct rd_device *device, int r);
void rd_vfio_after_hang(const struct rd_device *device);
int rd_vfio_read_info(const struct rd_device *device, struct ibv_context *verbs,
                      struct rd_device_info *info);
int rd_vfio_read_port(const struct rd_device *device, struct ibv_context *verbs,
                      struct rd_port *port);
struct ibv_mr *rd_vfio_reg_mr(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
                              unsigned int access);
int rd_vfio_dereg_mr(struct ibv_mr *shown, bool *has_lost_key);
