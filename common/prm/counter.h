/* SPDX-License-Identifier: MIT */
/* Flow counters. */
#pragma once

#include "common/prm/field.h"

enum {
    PRM_OP_ALLOC_FLOW_COUNTER = 0x939,
    PRM_OP_QUERY_FLOW_COUNTER = 0x93b,

    /* 0 for one counter, else a single bit: the size of the bulk in units of PRM_COUNTER_BULK. */
    PRM_ALLOC_COUNTER_BULK = PRM_FIELD(0x78, 8),
    PRM_COUNTER_BULK = 128,

    PRM_QUERY_COUNTER_IN_BYTES = 0x100 / 8,
    PRM_QUERY_COUNTER_CLEAR = PRM_FIELD(0xc0, 1),
    PRM_QUERY_COUNTER_COUNT = PRM_FIELD(0xc2, 30), /* 0 for one counter, else a multiple of 4 */
    PRM_QUERY_COUNTER_ID = PRM_FIELD(0xe0, 32),

    /* The reply has one of these after its header for each counter. */
    PRM_TRAFFIC_BYTES = 16,
    PRM_TRAFFIC_PACKETS = PRM_FIELD(0x00, 64),
    PRM_TRAFFIC_OCTETS = PRM_FIELD(0x40, 64),
};
