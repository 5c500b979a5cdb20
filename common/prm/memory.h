/* SPDX-License-Identifier: MIT */
/* Memory keys and UMEMs on pages that the command lists, or on a UMEM. */
#pragma once

#include "common/prm/mkey.h"

enum {
    PRM_OP_DESTROY_MKEY = 0x202,
    PRM_OP_CREATE_UMEM = 0xa08,
    PRM_OP_DESTROY_UMEM = 0xa0a,

    PRM_PAGE_RIGHTS_MASK = 3, /* of an address in a list of pages */
    PRM_PAGE_WRITABLE = 2,
};

/* More of CREATE_MKEY, whose page addresses follow PRM_CREATE_MKEY_IN_BYTES. */
enum {
    PRM_MKEY_IS_ON_UMEM = PRM_FIELD(0x061, 1),
    PRM_MKEY_REMOTE_ATOMIC = PRM_FIELD(0x091, 1),
    PRM_MKEY_REMOTE_WRITE = PRM_FIELD(0x092, 1),
    PRM_MKEY_REMOTE_READ = PRM_FIELD(0x093, 1),
    PRM_MKEY_LOCAL_WRITE = PRM_FIELD(0x094, 1),
    PRM_MKEY_LOCAL_READ = PRM_FIELD(0x095, 1),
    PRM_MKEY_QPN = PRM_FIELD(0x0a0, 24),
    PRM_MKEY_START = PRM_FIELD(0x100, 64),
    PRM_MKEY_LENGTH = PRM_FIELD(0x140, 64),
    PRM_MKEY_LOG_PAGE_SIZE = PRM_FIELD(0x25a, 6),
    PRM_MKEY_GIVEN_OCTOWORDS = PRM_FIELD(0x300, 32),
    PRM_MKEY_UMEM = PRM_FIELD(0x320, 32),
    PRM_MKEY_UMEM_OFFSET = PRM_FIELD(0x340, 64),

    PRM_MKEY_MODE_PAGES = 1,
    PRM_MKEY_ANY_QP = 0xffffff,
};

enum {
    PRM_CREATE_UMEM_IN_BYTES = 0x180 / 8,         /* page addresses follow */
    PRM_UMEM_LOG_PAGE_SIZE = PRM_FIELD(0x11b, 5), /* less that of an adapter page */
    PRM_UMEM_PAGE_OFFSET = PRM_FIELD(0x120, 32),
    PRM_UMEM_PAGES = PRM_FIELD(0x140, 64),
};
