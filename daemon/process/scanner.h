/* SPDX-License-Identifier: MIT */
/*
 * Taking snapshots off the loop, and only when asked. A device has at most one job, which all who
 * ask meanwhile share. On mlx5 each QP costs a firmware command, so callers' scans are paced.
 */
#pragma once

#include "daemon/device/device.h"
#include "daemon/process/snapshot.h"

enum rd_scan_purpose {
    RD_SCAN_FOR_LIST,   /* everything */
    RD_SCAN_FOR_ERRORS, /* brief */
    RD_SCAN_FOR_FAULT,  /* brief, and at once */
};

/*
 * `snapshot` is borrowed. It is NULL if the scan has passed health.read_timeout_ms or the daemon
 * is stopping. `previous` is the last one before it that has QPs, or NULL.
 */
typedef void (*rd_scan_fn)(const struct rd_snapshot *snapshot, const struct rd_snapshot *previous,
                           void *data);

/* Whether the kernel tracks its resources, as it does not for a device on vfio-pci. */
bool rd_device_is_tracked(const struct rd_device *device);

/* Calls `done` with a snapshot that was begun after this call, and never before this returns. */
void rd_scan(const struct rd_device *device, enum rd_scan_purpose purpose, rd_scan_fn done,
             void *data);

/* The last one that has QPs, or NULL. Valid until the loop goes on. */
const struct rd_snapshot *rd_latest_snapshot(const struct rd_device *device);
