/* SPDX-License-Identifier: MIT */
/* The devices and ports that the command line or the settings name. */
#pragma once

#include "client/rdmactl/doctor/facts.h"

/* Splits DEVICE[/PORT]. False if it is malformed. */
bool parse_named_port(const char *text, struct named_port *named);

/* Whether the name takes in this port, or with NULL any part of the device. */
bool names_port(const struct named_port *named, const struct rd_host_device *device,
                const struct rd_host_port *port);

/* The first name on the command line that does, or NULL. */
const struct named_port *find_wanted(const struct facts *facts, const struct rd_host_device *device,
                                     const struct rd_host_port *port);

/* Whether a device or an interface of the host goes by it, as far as that has been read. */
bool is_known_name(const struct rd_host *host, const char *name);
