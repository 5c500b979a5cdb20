/* SPDX-License-Identifier: MIT */
/* Turning the verbs' bare "the GID table changed" into what came, went or moved. */
#pragma once

#include "daemon/device/device.h"

/*
 * Raises gid_change for each difference between `before` and the device's ports. That answers the
 * first `events` of device->private->gid_event_ports; if nothing differs, they are relayed bare.
 */
void rd_gid_changes_report(struct rd_device *device, const struct rd_ports *before, size_t events);
