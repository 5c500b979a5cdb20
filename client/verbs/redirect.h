/* SPDX-License-Identifier: MIT */
/* Taking over the calls that libibverbs makes to ioctl(), whatever the order of loading was. */
#pragma once

#include <stdbool.h>

typedef int (*ioctl_function)(int fd, unsigned long request, ...);

/*
 * Sets *next to what `replacement` must call, before it can be called. Fails if libibverbs is not a
 * shared library, or its global offset table cannot be written. Call it once.
 */
bool redirect_verbs_ioctl(ioctl_function replacement, ioctl_function *next);
