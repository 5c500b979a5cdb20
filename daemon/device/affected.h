/* SPDX-License-Identifier: MIT */
/* The objects that the loss of a port or a device hits. */
#pragma once

#include "daemon/device/device.h"

/* rd_object, borrowed, oldest first; with port 0, all on the device. The caller unrefs it. */
GPtrArray *rd_affected_objects(const struct rd_device *device, uint32_t port);
