/* SPDX-License-Identifier: MIT */
/*
 * Which devices are polled, listed by port.health and shown in the metrics: the cards, the virtual
 * functions if jobs have no card, and whatever else the settings expect.
 */
#pragma once

#include "daemon/device/device.h"

/* Call it after the devices, their facts or the settings have changed. */
void rd_watched_update(void);

bool rd_is_watched(const struct rd_device *device);

/* Whether it is a representor that is polled for its uplink, behind which jobs' functions lie. */
bool rd_has_watched_uplink(const struct rd_device *device);
