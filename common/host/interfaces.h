/* SPDX-License-Identifier: MIT */
/* The network interfaces of a port, as the caller's network namespace sees them. */
#pragma once

#include "common/host/facts.h"

/* Once the port has its GIDs: the names of its interface, of those above it, and of its bond's. */
void rd_interfaces_read_names(const char *device_path, struct rd_host_port *port);

/* The same for an uplink, which has the function's own interface whatever its number is. */
void rd_interfaces_read_uplink_names(const char *device_path, struct rd_host_port *port);

/* After that: whose each GID is, and the state of the interfaces and the bond. It can block. */
void rd_interfaces_read_state(struct rd_host_port *port, struct rd_host_unknowns *gaps);
