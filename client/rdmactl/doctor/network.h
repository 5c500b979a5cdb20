/* SPDX-License-Identifier: MIT */
/* The settings of the network stack that a RoCE port depends on. */
#pragma once

#include "client/rdmactl/doctor/facts.h"

/* Fills in the reading's links, types of service and ARP settings. */
void read_network(struct rd_host_device *device, const struct rd_host_port *port,
                  struct port_reading *reading);
