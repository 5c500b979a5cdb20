/* SPDX-License-Identifier: MIT */
/* What the host model adds to the ports that the verbs report. For workers. */
#pragma once

#include "daemon/device/device.h"

/* Once `ports` has its GIDs: whose each of them is, and each port's interfaces and P_Keys. */
void rd_surroundings_read(const struct rd_device *device, struct rd_ports *ports);

/* The rate of one lane in Mbit/s, as sysfs has it; 0 if it names none. */
uint32_t rd_lane_rate_read(const struct rd_device *device, uint32_t port);
