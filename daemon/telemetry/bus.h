/* SPDX-License-Identifier: MIT */
/* What else is on the PCI bus: GPUs, and cards that have no RDMA device. No caller prompts a
 * reading. */
#pragma once

#include "common/host/facts.h"

/* The latest reading, which has no `devices`; NULL before the first. Valid until the loop goes on.
 */
const struct rd_host *rd_bus(void);

/* `listener` is called after each reading. */
void rd_bus_listen(void (*listener)(void));
