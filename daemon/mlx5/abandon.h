/* SPDX-License-Identifier: MIT */
/* Memory that libmlx5 will never free. These only tell the leak checker of it, if there is one. */
#pragma once

#include "daemon/core/kind.h"

void rd_abandon(const void *allocation);

/*
 * Passes on `r`, the outcome of destroying the call's object, which is built on DevX. libmlx5 frees
 * its few bytes for one only if the kernel takes the command, which it never will once the device
 * has gone.
 */
int rd_mlx5_destroyed(struct rd_call *call, int r);

/* Around a constructor that hangs memory on its context, out of the daemon's reach. */
#define RD_MAY_BE_ABANDONED(construction) \
    (rd_mlx5_watch_leaks(false), (construction), rd_mlx5_watch_leaks(true))
void rd_mlx5_watch_leaks(bool on);
