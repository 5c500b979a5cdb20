/* SPDX-License-Identifier: MIT */
/* The parameters of methods that ask about a device or one of its ports. */
#pragma once

#include "daemon/base/settings.h"
#include "daemon/core/kind.h"

#define RD_DEVICE_QUERY(X) \
    X(DEVICE, device, "Device, by name, PCI address, GUID or netdev", .required = true)
RD_PARAMS(rd_device_query, RD_DEVICE_QUERY);

#define RD_PORT_QUERY(X) \
    RD_DEVICE_QUERY(X) \
    X(U32, port, "Port", .initial = 1, .min = 1)
RD_PARAMS(rd_port_query, RD_PORT_QUERY);

/* What all such methods have in common. */
#define RD_QUERY .role = RD_OBSERVER, .effect = RD_READS, .reply_bytes = 256 * RD_KIB

/* The check for parameters that begin with an rd_port_query. */
int rd_check_port_query(struct rd_call *call);
