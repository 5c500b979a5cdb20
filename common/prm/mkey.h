/* SPDX-License-Identifier: MIT */
/* Indirect memory keys, and the descriptions of signatures that work requests give them. */
#pragma once

#include "common/prm/field.h"

enum {
    PRM_OP_CREATE_MKEY = 0x200,
    PRM_OP_CREATE_PSV = 0x600,
};

/* PRM_PAGE_GENERAL */
enum {
    PRM_CAP_LOG_MAX_MEMCPY = PRM_FIELD(0x06b, 5),
    PRM_CAP_FIXED_MKEY = PRM_FIELD(0x108, 1),
    PRM_CAP_SIG_CRC64_XP10 = PRM_FIELD(0x147, 1),
    PRM_CAP_SIG_CRC32C = PRM_FIELD(0x148, 1),
    PRM_CAP_SIG_BLOCK_4048 = PRM_FIELD(0x1f0, 1),
    PRM_CAP_DRAIN_ON_SIGERR = PRM_FIELD(0x20f, 1),
    PRM_CAP_SIGNATURE = PRM_FIELD(0x217, 1),
    PRM_CAP_SIG_ERROR_DOMAIN = PRM_FIELD(0x480, 1),
    PRM_CAP_MEMCPY_QP = PRM_FIELD(0x748, 1),
};

/* CREATE_MKEY and CREATE_PSV, from the start of the command or reply. */
enum {
    PRM_CREATE_MKEY_IN_BYTES = 0x880 / 8,
    PRM_MKEY_FREE = PRM_FIELD(0x081, 1),
    PRM_MKEY_MODE_HIGH = PRM_FIELD(0x083, 3),
    PRM_MKEY_UMR_ENABLED = PRM_FIELD(0x090, 1),
    PRM_MKEY_MODE = PRM_FIELD(0x096, 2),
    PRM_MKEY_TAG = PRM_FIELD(0x0b8, 8),
    PRM_MKEY_REMOTE_INVALIDATE = PRM_FIELD(0x0e7, 1),
    PRM_MKEY_PD = PRM_FIELD(0x0e8, 24),
    PRM_MKEY_BSF_OCTOWORDS = PRM_FIELD(0x180, 32),
    PRM_MKEY_ENTRY_OCTOWORDS = PRM_FIELD(0x220, 32),
    PRM_MKEY_CRYPTO = PRM_FIELD(0x263, 2),

    PRM_MKEY_MODE_INDIRECT = 2,
    PRM_MKEY_MODE_FIXED = 3, /* indirect, with entries of one size */

    /* From the start of each entry that follows the command. */
    PRM_MKEY_ENTRY_KEY = PRM_FIELD(0x20, 32),
    PRM_MKEY_ENTRY_ADDRESS = PRM_FIELD(0x40, 64),

    PRM_CREATE_PSV_COUNT = PRM_FIELD(0x40, 4),
    PRM_CREATE_PSV_PD = PRM_FIELD(0x48, 24),
    PRM_CREATE_PSV_OUT_BYTES = 0x100 / 8,
    PRM_CREATE_PSV_FIRST = PRM_FIELD(0x88, 24),
};

/* In a UMR request. */
enum {
    PRM_OCTOWORD = 16,
    PRM_UMR_BSF_ENABLED = 1 << 30, /* in the key context's flags */
    PRM_UMR_REPEAT = 0x400,        /* where a list's first entry has its key */
};

/* A byte stream format follows the layout, and says how the bytes are transformed. */
enum {
    PRM_BSF_BYTES = 64,
    PRM_BSF_TYPE = PRM_FIELD(0x004, 4),
    PRM_BSF_TYPE_SIGNATURE = 0,
    PRM_BSF_TYPE_CRYPTO = 1,

    PRM_BSF_SAME_STRUCTURE = PRM_FIELD(0x003, 1),
    PRM_BSF_CHECK_MASK = PRM_FIELD(0x008, 8),
    PRM_BSF_WIRE_BLOCK = PRM_FIELD(0x010, 8),
    PRM_BSF_COPY_MASK = PRM_BSF_WIRE_BLOCK, /* if both have the same structure */
    PRM_BSF_MEMORY_BLOCK = PRM_FIELD(0x018, 8),
    PRM_BSF_WIRE_CRC = PRM_FIELD(0x040, 8),
    PRM_BSF_MEMORY_CRC = PRM_FIELD(0x060, 8),
    PRM_BSF_WIRE_DIF = 0x100 / 8,
    PRM_BSF_MEMORY_DIF = 0x180 / 8,

    PRM_CRC_TYPE_MASK = 0xf0,
    PRM_CRC_32 = 0x20,
    PRM_CRC_32C = 0x40,
    PRM_CRC_64_XP10 = 0x50,
    PRM_CRC_ZERO_SEED = 0x01,
};

/* The T10-DIF part of one domain. */
enum {
    PRM_DIF_VALID = PRM_FIELD(0x00, 1),
    PRM_DIF_APP_TAG = PRM_FIELD(0x10, 16),
    PRM_DIF_REF_TAG = PRM_FIELD(0x20, 32),
    PRM_DIF_GUARD = PRM_FIELD(0x40, 8),
    PRM_DIF_ONES_SEED = PRM_FIELD(0x4c, 1),
    PRM_DIF_REMAP = PRM_FIELD(0x69, 1),
    PRM_DIF_APP_REF_ESCAPE = PRM_FIELD(0x6e, 1),
    PRM_DIF_APP_ESCAPE = PRM_FIELD(0x6f, 1),

    PRM_DIF_GUARD_CHECKSUM = 2,
};

/* The completion that reports a bad signature. */
enum {
    PRM_SIGERR_BAD_GUARD = PRM_FIELD(0x102, 1),
    PRM_SIGERR_BAD_APP_TAG = PRM_FIELD(0x103, 1),
    PRM_SIGERR_BAD_REF_TAG = PRM_FIELD(0x104, 1),
    PRM_SIGERR_EXPECTED_HIGH = PRM_FIELD(0x080, 32),
    PRM_SIGERR_ACTUAL_HIGH = PRM_FIELD(0x0a0, 32),
    PRM_SIGERR_EXPECTED_LOW = PRM_FIELD(0x0c0, 32),
    PRM_SIGERR_ACTUAL_LOW = PRM_FIELD(0x0e0, 32),
    PRM_SIGERR_IN_MEMORY = PRM_FIELD(0x118, 8),
    PRM_SIGERR_MKEY = PRM_FIELD(0x120, 32),
    PRM_SIGERR_OFFSET = PRM_FIELD(0x140, 64),
};

/* The bytes that a block selector stands for, or 0. */
static inline uint32_t prm_block_bytes(uint64_t selector)
{
    static const uint32_t sizes[] = {[1] = 512, [2] = 520, [3] = 4096, [4] = 4160, [6] = 4048};

    return selector < sizeof(sizes) / sizeof(*sizes) ? sizes[selector] : 0;
}
