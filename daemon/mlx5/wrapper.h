/* SPDX-License-Identifier: MIT */
/* What libmlx5 keeps to itself about VARs, UMEMs, pacing entries and DevX objects. For workers. */
#pragma once

#include "daemon/mlx5/support.h"
#include "daemon/region/handles.h"
#include "protocol/sharing.h"

#include <rdma/mlx5_user_ioctl_cmds.h>

/*
 * The kernel's handle for the call's object, whose `hw` points to a public struct of that size.
 * RD_NO_HANDLE if this libmlx5 does not keep it where releases 44 to 65 do.
 */
uint32_t rd_wrapper_handle(const struct rd_call *call, size_t public_size);

/*
 * Destroys the call's object with a library function that reports nothing. When the kernel refuses,
 * such a function forgets the object or, in a build with assertions, aborts the process.
 */
int rd_wrapper_destroy(struct rd_call *call, struct rd_handle handle, GDestroyNotify library_free);
