/* SPDX-License-Identifier: MIT */
/* Commands on DC targets. */
#pragma once

#include "common/prm/field.h"

enum {
    PRM_OP_CREATE_DCT = 0x710,
    PRM_OP_QUERY_DCT = 0x713,
    PRM_OP_ARM_DCT_FOR_KEY_VIOLATION = 0x714,

    PRM_DCT_BYTES = 0x400 / 8, /* of the create command, and of the query's reply */
};

/* The DCT context has the same place in both, so its fields count from their start. */
#define PRM_DCTC(offset, width) PRM_FIELD(0x80 + (offset), width)
enum {
    PRM_DCTC_STATE = PRM_DCTC(0x004, 4), /* 0: active, 1: draining, 2: drained */
    PRM_DCTC_USER_INDEX = PRM_DCTC(0x028, 24),
    PRM_DCTC_CQN = PRM_DCTC(0x048, 24),
    PRM_DCTC_ATOMIC_MODE = PRM_DCTC(0x068, 4),
    PRM_DCTC_RRE = PRM_DCTC(0x06c, 1),
    PRM_DCTC_RWE = PRM_DCTC(0x06d, 1),
    PRM_DCTC_RAE = PRM_DCTC(0x06e, 1),
    PRM_DCTC_MIN_RNR_NAK = PRM_DCTC(0x093, 5),
    PRM_DCTC_SRQN = PRM_DCTC(0x0a8, 24),
    PRM_DCTC_PD = PRM_DCTC(0x0c8, 24),
    PRM_DCTC_TCLASS = PRM_DCTC(0x0e0, 8),
    PRM_DCTC_FLOW_LABEL = PRM_DCTC(0x0ec, 20),
    PRM_DCTC_ACCESS_KEY = PRM_DCTC(0x100, 64),
    PRM_DCTC_MTU = PRM_DCTC(0x145, 3),
    PRM_DCTC_PORT = PRM_DCTC(0x148, 8),
    PRM_DCTC_PKEY_INDEX = PRM_DCTC(0x150, 16),
    PRM_DCTC_MY_ADDR_INDEX = PRM_DCTC(0x168, 8),
    PRM_DCTC_HOP_LIMIT = PRM_DCTC(0x178, 8),
    PRM_DCTC_KEY_VIOLATIONS = PRM_DCTC(0x180, 32),
};
