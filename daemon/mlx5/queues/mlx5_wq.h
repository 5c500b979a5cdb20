/* SPDX-License-Identifier: MIT */
/* What only the firmware can tell of a WQ. */
#pragma once

#include "daemon/core/kind.h"

/* On a worker: 1 if it is in err, 0 if not, or a negative errno, as on a context without DevX. */
int rd_mlx5_wq_has_failed(const struct rd_object *wq);
