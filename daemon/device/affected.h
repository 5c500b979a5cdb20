/* SPDX-License-Identifier: MIT */
/* The objects that are affected when a port or a device goes down. */
#pragma once

#include "daemon/device/device.h"

/* rd_object, borrowed, oldest first; with port 0, all on the device. The caller unrefs it. */
GPtrArray *rd_affected_objects(const struct rd_device *device, uint32_t port);

/* The same for the whole device, less default contexts: they hold nothing of their own. */
GPtrArray *rd_device_users(const struct rd_device *device);
