/* SPDX-License-Identifier: MIT */
/* Commands on receive queues (RQ), shared ones (RMP) and indirection tables (RQT). */
#pragma once

#include "common/prm/field.h"

enum {
    PRM_OP_MODIFY_RQ = 0x909,
    PRM_OP_QUERY_RQ = 0x90b,
    PRM_OP_CREATE_RMP = 0x90c,
    PRM_OP_MODIFY_RMP = 0x90d,
    PRM_OP_QUERY_RMP = 0x90f,
    PRM_OP_MODIFY_RQT = 0x917,
    PRM_OP_QUERY_RQT = 0x919,

    PRM_RECEIVE_BYTES = 0x880 / 8, /* of each modify command and query reply, before any list */
};

/* Each context has the same place in both, so its fields count from their start. */
enum {
    PRM_MODIFY_RQ_FROM_STATE = PRM_FIELD(0x040, 4),
    PRM_MODIFY_RECEIVE_MASK = PRM_FIELD(0x080, 64),
    PRM_RMP_MASK_LIMIT = 1 << 0,
    PRM_RQT_MASK_LIST = 1 << 0,

    PRM_RQ_STATE = PRM_FIELD(0x108, 4), /* also of an RMP */
    PRM_RQ_CQN = PRM_FIELD(0x148, 24),
    PRM_RMP_LIMIT = PRM_FIELD(0x2b0, 16),
    PRM_RQT_MAX_SIZE = PRM_FIELD(0x1b0, 16),
    PRM_RQT_SIZE = PRM_FIELD(0x1d0, 16),

    PRM_RQ_RESET = 0,
    PRM_RQ_READY = 1,
    PRM_RQ_ERROR = 3,
};

/* CREATE_RMP, which also has PRM_RQ_STATE and PRM_RMP_LIMIT. */
enum {
    PRM_RMP_BASIC_CYCLIC = PRM_FIELD(0x120, 1), /* entries of a cyclic one have no header */
    PRM_RMP_TYPE = PRM_FIELD(0x280, 4),
    PRM_RMP_PD = PRM_FIELD(0x2c8, 24),
    PRM_RMP_DBR_OFFSET = PRM_FIELD(0x300, 64),
    PRM_RMP_LOG_STRIDE = PRM_FIELD(0x38c, 4),
    PRM_RMP_LOG_SIZE = PRM_FIELD(0x39b, 5),
    PRM_RMP_DBR_UMEM_ID = PRM_FIELD(0x3c0, 32),
    PRM_RMP_UMEM_ID = PRM_FIELD(0x3e0, 32),
    PRM_RMP_UMEM_OFFSET = PRM_FIELD(0x400, 64),

    PRM_WQ_LINKED_LIST = 0,
    PRM_WQ_CYCLIC = 1,
};

#define PRM_RQT_ENTRY(index) PRM_FIELD(0x888 + 32 * (index), 24)
