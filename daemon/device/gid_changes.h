/* SPDX-License-Identifier: MIT */
/* Turning the verbs' bare "the GID table changed" into what came, went or moved. */
#pragma once

#include "daemon/device/device.h"

/*
 * Raises gid_change for each difference between `before` and the device's ports, in place of the
 * first `events` of device->private->gid_event_ports. If nothing differs, those are relayed without
 * details.
 */
void rd_gid_changes_report(struct rd_device *device, const struct rd_ports *before, size_t events);
