/* SPDX-License-Identifier: MIT */
/* Commands on completion queues. */
#pragma once

#include "common/prm/field.h"

enum {
    PRM_OP_CREATE_CQ = 0x400,
    PRM_OP_QUERY_CQ = 0x402,
    PRM_OP_MODIFY_CQ = 0x403,

    PRM_CQ_BYTES = 0x880 / 8, /* of the create and modify commands, and of the query's reply */
};

/* The CQ context has the same place in all three, so its fields count from their start. */
#define PRM_CQC(offset, width) PRM_FIELD(0x80 + (offset), width)
enum {
    PRM_CQC_STATUS = PRM_CQC(0x000, 4),
    PRM_CQC_DBR_UMEM_VALID = PRM_CQC(0x006, 1),
    PRM_CQC_CQE_SIZE = PRM_CQC(0x008, 3), /* 0: 64 bytes, 1: 128 */
    PRM_CQC_OVERRUN_IGNORE = PRM_CQC(0x00e, 1),
    PRM_CQC_DBR_UMEM_ID = PRM_CQC(0x020, 32),
    PRM_CQC_LOG_SIZE = PRM_CQC(0x063, 5),
    PRM_CQC_UAR_PAGE = PRM_CQC(0x068, 24),
    PRM_CQC_PERIOD = PRM_CQC(0x084, 12),
    PRM_CQC_MAX_COUNT = PRM_CQC(0x090, 16),
    PRM_CQC_EQN = PRM_CQC(0x0b8, 8),
    PRM_CQC_PRODUCER_COUNTER = PRM_CQC(0x168, 24),
    PRM_CQC_DBR_OFFSET = PRM_CQC(0x1c0, 64),

    PRM_CREATE_CQ_UMEM_OFFSET = PRM_FIELD(0x280, 64),
    PRM_CREATE_CQ_UMEM_ID = PRM_FIELD(0x2c0, 32),
    PRM_CREATE_CQ_UMEM_VALID = PRM_FIELD(0x2e0, 1),

    PRM_MODIFY_CQ_SELECT = PRM_FIELD(0x60, 32),
    PRM_CQ_SELECT_PERIOD = 1 << 0,
    PRM_CQ_SELECT_MAX_COUNT = 1 << 1,

    PRM_CQ_STATUS_OVERFLOW = 0x9,
    PRM_DOORBELL_RECORD_BYTES = 8,
};
