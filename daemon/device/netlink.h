/* SPDX-License-Identifier: MIT */
/* What the kernel announces. Either source may be missing, as in some containers. */
#pragma once

/*
 * `on_devices` is called when an RDMA device may have come, gone or been renamed. `on_link` gets
 * the name of a network interface that changed, or NULL when it cannot be told which.
 */
void rd_netlink_listen(void (*on_devices)(void), void (*on_link)(const char *netdev));
