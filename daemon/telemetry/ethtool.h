/* SPDX-License-Identifier: MIT */
/* A network interface's driver statistics, which "ethtool -S" shows and sysfs does not. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/*
 * Reads `count` statistics by name. Returns 0 or a negative errno: ENOENT if the driver lacks one
 * of them, and EAGAIN if its set changed meanwhile. It can block, and needs no privilege.
 */
int rd_ethtool_statistics(const char *netdev, const char *const *names, uint64_t *values,
                          size_t count);
