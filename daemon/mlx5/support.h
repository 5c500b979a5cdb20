/* SPDX-License-Identifier: MIT */
/*
 * Checks that must come before the mlx5 direct verbs, some of which crash on another vendor's
 * objects. Each returns 0, or -EOPNOTSUPP with an error that names `feature`.
 */
#pragma once

#include "daemon/device/device.h"

#include <infiniband/mlx5dv.h>

/*
 * The device must be an mlx5, and the call's context must have DevX. A check passes a context that
 * is only planned, so call it on the worker too.
 */
int rd_need_devx(struct rd_call *call, const char *feature);

/* On a worker: rd_need_devx(), and then the capabilities for signatures, copies and crypto. */
int rd_query_offloads(struct rd_call *call, const char *feature, struct mlx5dv_context *device);
