/* SPDX-License-Identifier: MIT */
/* The QPs whose process the daemon knows without the kernel: its own, and those of attachers. */
#pragma once

#include "daemon/core/device.h"

/* QP number -> pid. On the loop. The caller unrefs it. */
GHashTable *rd_qp_claims(const struct rd_device *device);
