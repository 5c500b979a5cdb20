/* SPDX-License-Identifier: MIT */
/* Finding out which devices there are: at start, on uevents, and now and then in any case. */
#pragma once

#include "daemon/device/device.h"

/* `after_scan` is called after every scan of the devices. */
void rd_discovery_start(void (*after_scan)(void));

/* Whether every device that was there at start has been tried once. */
bool rd_discovery_is_settled(void);

void rd_discovery_rescan(void);

/* Raises device_fatal and loses the device's objects. It is opened anew if it recovers. */
void rd_discovery_note_failure(struct rd_device *device);

/*
 * Raises device_released and loses the device's objects. It stays closed until it appears anew or
 * the settings are reloaded. Returns a reference to the appearance whose contexts are being closed.
 */
struct rd_device *rd_discovery_release(struct rd_device *device);
bool rd_discovery_is_released(const struct rd_device *device);

/* Closes every device. */
void rd_discovery_stop(void);
