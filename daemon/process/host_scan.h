/* SPDX-License-Identifier: MIT */
/* Full snapshots of several devices, for one answer. */
#pragma once

#include "daemon/process/scanner.h"

struct rd_device_scan {
    const char *device;           /* interned */
    struct rd_snapshot *snapshot; /* NULL if there is a problem */
    char *problem;
};

/*
 * Scans one usable device, or with NULL all of them, for a list. `done` takes over the array of
 * rd_device_scan. It is called in the time of the user who asks, perhaps before this returns.
 */
void rd_scan_devices(const struct rd_device *device, void (*done)(GArray *scans, void *data),
                     void *data);
