/* SPDX-License-Identifier: MIT */
/* Scheduling elements and packet pacing entries. */
#pragma once

#include "common/prm/field.h"

/* Fields count from the start of the create or modify command. */
enum {
    PRM_OBJECT_SCHED_ELEMENT = 0x26,
    PRM_SCHED_IN_BYTES = 0x380 / 8,
    PRM_SCHED_PADDED_IN_BYTES = 0x480 / 8, /* with the reserved end, as libmlx5 sends it */

    PRM_SCHED_SELECT = PRM_FIELD(0x080, 64),
    PRM_SCHED_HIERARCHY = PRM_FIELD(0x0c0, 8),
    PRM_SCHED_ELEMENT_TYPE = PRM_FIELD(0x180, 8),
    PRM_SCHED_TSAR_TYPE = PRM_FIELD(0x1a8, 8),
    PRM_SCHED_PARENT = PRM_FIELD(0x1c0, 32),
    PRM_SCHED_BW_SHARE = PRM_FIELD(0x220, 32),
    PRM_SCHED_MAX_AVG_BW = PRM_FIELD(0x240, 32), /* Mbit/s */

    PRM_SCHED_SELECT_BW_SHARE = 1 << 0,
    PRM_SCHED_SELECT_MAX_AVG_BW = 1 << 1,
    PRM_SCHED_HIERARCHY_NIC = 3,
    PRM_SCHED_TYPE_NODE = 0,
    PRM_SCHED_TYPE_LEAF = 4,
    PRM_SCHED_TSAR_DWRR = 0,
};

/* The context that mlx5dv_pp_alloc() takes. */
enum {
    PRM_PP_BYTES = 48,

    PRM_PP_RATE_LIMIT = PRM_FIELD(0x00, 32), /* kbit/s */
    PRM_PP_BURST = PRM_FIELD(0x20, 32),
    PRM_PP_TYPICAL_PACKET_SIZE = PRM_FIELD(0x50, 16),
};
