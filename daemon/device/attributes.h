/* SPDX-License-Identifier: MIT */
/* The verbs' device and port attributes, as field tables. */
#pragma once

#include "protocol/field.h"

#include <infiniband/verbs.h>

extern const struct rd_name rd_node_types[], rd_transport_types[], rd_gid_types[],
    rd_rx_hash_fields[], rd_rx_hash_functions[];

const struct rd_record *ibv_device_attr_ex_record(void);
const struct rd_record *ibv_port_attr_record(void);
