/* SPDX-License-Identifier: MIT */
/* The commands that make event queues. */
#pragma once

#include "common/prm/event.h"

enum {
    PRM_OP_CREATE_EQ = 0x301,
    PRM_OP_DESTROY_EQ = 0x302,

    PRM_CREATE_EQ_IN_BYTES = 0x880 / 8, /* page addresses follow */
    PRM_EQ_LOG_SIZE = PRM_FIELD(0x0e3, 5),
    PRM_EQ_UAR = PRM_FIELD(0x0e8, 24),
    PRM_EQ_VECTOR = PRM_FIELD(0x134, 12),
    PRM_EQ_LOG_PAGE_SIZE = PRM_FIELD(0x143, 5), /* less that of an adapter page */
    PRM_EQ_NUMBER = PRM_FIELD(0x058, 8),        /* in CREATE_EQ's reply and in DESTROY_EQ */

    PRM_EQ_EVENT_TYPES = 256,
    PRM_EQ_ARM_REGISTER = 0x40, /* bytes into the UAR */
};

/* The bit of CREATE_EQ that asks for events of @type. */
#define PRM_EQ_WANTS(type) PRM_FIELD(0x2c0 + (type) / 64 * 64 + 63 - (type) % 64, 1)

/* Events that are for the driver alone. */
enum {
    PRM_EVENT_COMMAND_DONE = 0x0a,
    PRM_EVENT_PAGE_REQUEST = 0x0b,

    PRM_EQE_SLOTS = PRM_FIELD(0x100, 32),
    PRM_EQE_PAGES = PRM_FIELD(0x120, 32), /* negative to give some back */
    PRM_EQE_OWNER = PRM_FIELD(0x1ff, 1),  /* flips each time that the queue wraps */
};
