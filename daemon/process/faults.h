/* SPDX-License-Identifier: MIT */
/* Finding the processes that a fault hit, and adding them to its event. */
#pragma once

#include "daemon/core/affected_process.h"
#include "daemon/core/device.h"

/* `processes` is borrowed, and has no count if nothing is known. */
typedef void (*rd_inquiry_fn)(const struct rd_affected_processes *processes, bool is_last,
                              void *data);

/*
 * Finds who has QPs on a port, or with port 0 on a device that is being lost. `done` is called
 * within processes.event_delay_ms, but not before this returns. If the scan takes longer, that call
 * has what an earlier scan saw, and a second follows. Returns false, and never calls, if the kernel
 * does not track the device.
 */
bool rd_inquiry_start(const struct rd_device *device, uint32_t port, rd_inquiry_fn done,
                      void *data);

/* Calls `done` once all present inquiries have had a first answer, perhaps before it returns. */
void rd_inquiries_await(void (*done)(void *data), void *data);
