/* SPDX-License-Identifier: MIT */
/*
 * The gates in front of the mlx5 direct verbs, some of which crash on another vendor's objects.
 * Each returns 0, or -EOPNOTSUPP with an error that names `feature`.
 */
#pragma once

#include "daemon/core/kind.h"

#include <infiniband/mlx5dv.h>

/* In a check or on a worker. */
int rd_need_mlx5(struct rd_call *call, const char *feature);

/*
 * The same, and the call's context must have DevX. A check passes a context that is only planned,
 * so call it on the worker too.
 */
int rd_need_devx(struct rd_call *call, const char *feature);

/* Passes on `r`, the outcome of destroying the call's object, which is built on DevX. */
int rd_mlx5_destroyed(struct rd_call *call, int r);

/* The same for a constructor that also hangs memory on its context, out of the daemon's reach. */
#define RD_MAY_BE_ABANDONED(construction) \
    (rd_mlx5_watch_leaks(false), (construction), rd_mlx5_watch_leaks(true))
void rd_mlx5_watch_leaks(bool on);

/* On a worker: rd_need_devx(), and then the capabilities for signatures, copies and crypto. */
int rd_query_offloads(struct rd_call *call, const char *feature, struct mlx5dv_context *device);

/* Tells the leak checker of memory that libmlx5 will never free. */
void rd_abandon(const void *allocation);
