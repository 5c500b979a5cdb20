/* SPDX-License-Identifier: MIT */
/* Tells a card from the other things in class/infiniband. */
#pragma once

#include "common/host/facts.h"

/* Sets role and parent, once the device has its PCI ids, its board id and its first port. */
void rd_role_read(const char *device_path, struct rd_host_device *device);
