/* SPDX-License-Identifier: MIT */
/* QUERY_HCA_CAP and its pages. Fields count from the start of their page. */
#pragma once

#include "prm/field.h"

enum {
    PRM_OP_QUERY_HCA_CAP = 0x100,

    PRM_CAP_PAGE_BASE = 0x80, /* of the page in the reply: use PRM_AT() */
    PRM_CAP_OUT_BYTES = 16 + 4096,
};

/* The op_mod that asks for the current values of a page. */
#define PRM_CAP_OP_MOD(page) ((page) << 1 | 1)

enum prm_cap_page {
    PRM_PAGE_GENERAL = 0x00,
    PRM_PAGE_ATOMIC = 0x03,
    PRM_PAGE_QOS = 0x0c,
    PRM_PAGE_DEVICE_MEMORY = 0x0f,
    PRM_PAGE_GENERAL_2 = 0x20,
};

/* PRM_PAGE_GENERAL */
enum {
    PRM_CAP_HCA_CAP_2 = PRM_FIELD(0x020, 1),
    PRM_CAP_NULL_MKEY = PRM_FIELD(0x119, 1),
    PRM_CAP_QPC_EXTENSION = PRM_FIELD(0x122, 1),
    PRM_CAP_RTS2RTS_UDP_SPORT = PRM_FIELD(0x151, 1),
    PRM_CAP_RTS2RTS_LAG_AFFINITY = PRM_FIELD(0x152, 1),
    PRM_CAP_DEVICE_MEMORY = PRM_FIELD(0x1a8, 1),
    PRM_CAP_PORT_TYPE = PRM_FIELD(0x1b6, 2), /* 0: InfiniBand, 1: Ethernet */
    PRM_CAP_NUM_PORTS = PRM_FIELD(0x1b8, 8),
    PRM_CAP_LOG_MAX_MSG = PRM_FIELD(0x1c3, 5),
    PRM_CAP_CQE_VERSION = PRM_FIELD(0x1fc, 4),
    PRM_CAP_DCT = PRM_FIELD(0x21a, 1),
    PRM_CAP_QOS = PRM_FIELD(0x21b, 1),
    PRM_CAP_ROCE = PRM_FIELD(0x21d, 1),
    PRM_CAP_ATOMIC = PRM_FIELD(0x21e, 1),
    PRM_CAP_CQ_RESIZE = PRM_FIELD(0x221, 1),
    PRM_CAP_CQ_MODERATION = PRM_FIELD(0x222, 1),
    PRM_CAP_ON_DEMAND_PAGING = PRM_FIELD(0x227, 1),
    PRM_CAP_XRC = PRM_FIELD(0x23c, 1),
    PRM_CAP_UD = PRM_FIELD(0x23d, 1),
    PRM_CAP_UC = PRM_FIELD(0x23e, 1),
    PRM_CAP_RC = PRM_FIELD(0x23f, 1),
    PRM_CAP_LAG_TX_PORT_AFFINITY = PRM_FIELD(0x278, 1),
    PRM_CAP_NUM_LAG_PORTS = PRM_FIELD(0x27c, 4),
    PRM_CAP_GENERAL_OBJECT_TYPES = PRM_FIELD(0x400, 64),
    PRM_CAP_FREQUENCY_KHZ = PRM_FIELD(0x4e0, 32),
};

/* The one bit of PRM_CAP_GENERAL_OBJECT_TYPES that stands for @type. */
#define PRM_CAP_GENERAL_OBJECT(type) PRM_FIELD(0x43f - (type), 1)

/* PRM_PAGE_GENERAL_2 */
enum {
    PRM_CAP2_LOG_RESERVED_QPN_GRANULARITY = PRM_FIELD(0x93, 5),
};

/* PRM_PAGE_ATOMIC: masks of operand sizes, with bit N for 4 << N bytes. */
enum {
    PRM_CAP_PCI_FETCH_ADD = PRM_FIELD(0x280, 16),
    PRM_CAP_PCI_SWAP = PRM_FIELD(0x290, 16),
    PRM_CAP_PCI_COMPARE_SWAP = PRM_FIELD(0x2a0, 16),
};

/* PRM_PAGE_QOS */
enum {
    PRM_CAP_PACKET_PACING = PRM_FIELD(0x00, 1),
    PRM_CAP_NIC_SQ_SCHEDULING = PRM_FIELD(0x08, 1),
    PRM_CAP_NIC_BW_SHARE = PRM_FIELD(0x09, 1),
    PRM_CAP_NIC_RATE_LIMIT = PRM_FIELD(0x0a, 1),
    PRM_CAP_NIC_QP_SCHEDULING = PRM_FIELD(0x21, 1),
    PRM_CAP_NIC_ELEMENT_TYPES = PRM_FIELD(0x100, 16), /* bit N for element type N */
    PRM_CAP_NIC_TSAR_TYPES = PRM_FIELD(0x110, 16),    /* bit N for arbiter type N */
};

/* PRM_PAGE_DEVICE_MEMORY */
enum {
    PRM_CAP_MEMIC = PRM_FIELD(0x00, 1),
    PRM_CAP_MAX_MEMIC_SIZE = PRM_FIELD(0xa0, 32),
    PRM_CAP_MEMIC_OPERATIONS = PRM_FIELD(0x200, 32),
};
