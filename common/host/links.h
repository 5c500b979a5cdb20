/* SPDX-License-Identifier: MIT */
/* What an RDMA device's folder leads to. The caller frees each result, which may be NULL. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* The last part of where a symbolic link leads. */
char *rd_link_target(const char *folder, const char *name);

/* `device_path` is a folder such as /sys/class/infiniband/mlx5_0. */
char *rd_pci_address_of(const char *device_path);

/* The interface under a port, for when none of its GIDs names one. */
char *rd_netdev_of(const char *device_path, uint32_t port);

/* That one first, and then the IPoIB interfaces of other partitions. Never NULL. */
GPtrArray *rd_netdevs_of(const char *device_path, uint32_t port);
