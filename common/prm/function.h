/* SPDX-License-Identifier: MIT */
/* What only the driver of a PCI function sees: its first BAR, command queue and start-up. */
#pragma once

#include "common/prm/field.h"

enum {
    PRM_OP_INIT_HCA = 0x102,
    PRM_OP_TEARDOWN_HCA = 0x103,
    PRM_OP_ENABLE_HCA = 0x104,
    PRM_OP_DISABLE_HCA = 0x105,
    PRM_OP_QUERY_PAGES = 0x107,
    PRM_OP_MANAGE_PAGES = 0x108,
    PRM_OP_SET_HCA_CAP = 0x109,
    PRM_OP_QUERY_ISSI = 0x10a,
    PRM_OP_SET_ISSI = 0x10b,
    PRM_OP_ALLOC_UAR = 0x802,
    PRM_OP_DEALLOC_UAR = 0x803,

    PRM_ADAPTER_PAGE_SHIFT = 12,
    PRM_ADAPTER_PAGE_BYTES = 1 << PRM_ADAPTER_PAGE_SHIFT,
};

/* Big-endian words of the first BAR, in bytes from its start. UAR N is its page N. */
enum {
    PRM_BAR_FIRMWARE = 0x0000,
    PRM_BAR_INTERFACE = 0x0004,
    PRM_BAR_QUEUE_HIGH = 0x0010,
    PRM_BAR_QUEUE_LOW = 0x0014,
    PRM_BAR_DOORBELL = 0x0018,
    PRM_BAR_HEALTH_VERSION = 0x0230,
    PRM_BAR_HEALTH_RESET_REQUEST = 0x0238, /* the top bit */
    PRM_BAR_HEALTH_SYNDROME = 0x023c,      /* the second byte */
    PRM_BAR_HEARTBEAT = 0x1010,

    PRM_INTERFACE_REVISION = 5,
};

/* A descriptor in the command queue. Bytes past the header are in a chain of blocks. */
enum {
    PRM_SLOT_BYTES = 64,
    PRM_SLOT_IN_LENGTH = PRM_FIELD(0x020, 32),
    PRM_SLOT_IN_CHAIN = PRM_FIELD(0x040, 64),
    PRM_SLOT_IN = PRM_FIELD(0x080, 128),
    PRM_SLOT_OUT = PRM_FIELD(0x100, 128),
    PRM_SLOT_OUT_CHAIN = PRM_FIELD(0x180, 64),
    PRM_SLOT_OUT_LENGTH = PRM_FIELD(0x1c0, 32),
    PRM_SLOT_DELIVERY = PRM_FIELD(0x1f8, 7),
    PRM_SLOT_IS_DEVICES = PRM_FIELD(0x1ff, 1),

    PRM_DELIVERY_BAD_INPUT = 4,
    PRM_DELIVERY_BAD_OUTPUT = 5,

    PRM_BLOCK_DATA_BYTES = 512,
    PRM_BLOCK_NEXT_BYTE = 560,
};

/* The revision of the command set. */
enum {
    PRM_ISSI_OUT_BYTES = 112,
    PRM_ISSI_SUPPORTED = PRM_FIELD(0x360, 32), /* bit N for revision N */
    PRM_ISSI_CHOSEN = PRM_FIELD(0x050, 16),
};

/* The host memory that firmware works in. Addresses follow the header. */
enum {
    PRM_PAGES_FOR_BOOT = 1, /* QUERY_PAGES' op_mod */
    PRM_PAGES_GIVE = 1,     /* MANAGE_PAGES' op_mod */
    PRM_PAGES_TAKE = 2,

    PRM_PAGES_COUNT = PRM_FIELD(0x60, 32), /* in QUERY_PAGES' reply and in MANAGE_PAGES */
    PRM_PAGES_TAKEN = PRM_FIELD(0x40, 32),
};
