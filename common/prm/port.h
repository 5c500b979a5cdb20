/* SPDX-License-Identifier: MIT */
/* What firmware reports about an adapter and its port. */
#pragma once

#include "common/prm/field.h"

enum {
    PRM_OP_QUERY_ADAPTER = 0x101,
    PRM_OP_QUERY_VPORT_STATE = 0x750,
    PRM_OP_QUERY_NIC_VPORT_CONTEXT = 0x754,
    PRM_OP_MODIFY_NIC_VPORT_CONTEXT = 0x755,
    PRM_OP_QUERY_HCA_VPORT_CONTEXT = 0x762,
    PRM_OP_ACCESS_REGISTER = 0x805,

    PRM_PORT_QUERY_OUT_BYTES = 528, /* holds the reply to any of them */
};

/* From the start of the replies. */
enum {
    PRM_ADAPTER_VENDOR_ID = PRM_FIELD(0x148, 24),
    PRM_VPORT_IS_UP = PRM_FIELD(0x07c, 4),

    /* In both kinds of vport context. */
    PRM_VPORT_SYSTEM_GUID = PRM_FIELD(0x1c0, 64),
    PRM_VPORT_NODE_GUID = PRM_FIELD(0x240, 64),

    PRM_NIC_VPORT_ROCE_ENABLED = PRM_FIELD(0x09f, 1),
    PRM_NIC_VPORT_FRAME_BYTES = PRM_FIELD(0x1b0, 16),
    PRM_ROCE_FRAME_OVERHEAD = 118, /* what a frame holds beside an RDMA MTU */

    PRM_HCA_VPORT_PHYSICAL_STATE = PRM_FIELD(0x190, 4),
    PRM_HCA_VPORT_STATE = PRM_FIELD(0x19c, 4),
    PRM_HCA_VPORT_LID = PRM_FIELD(0x380, 16),
    PRM_HCA_VPORT_LMC = PRM_FIELD(0x398, 3),
    PRM_HCA_VPORT_SM_LID = PRM_FIELD(0x3a0, 16),
    PRM_HCA_VPORT_SM_SL = PRM_FIELD(0x3b0, 4),

    PRM_PHYSICAL_POLLING = 2,
    PRM_PHYSICAL_DISABLED = 3,
    PRM_PHYSICAL_LINK_UP = 5,
};

enum prm_register {
    PRM_REGISTER_PORT_MTU = 0x5003,
    PRM_REGISTER_PORT_SPEED = 0x5004,
    PRM_REGISTER_HOST_ENDIANNESS = 0x7004,
    PRM_REGISTER_GENERAL_INFO = 0x9020,
};

/* A register's contents follow the header, in the command and in the reply. */
#define PRM_REGISTER_FIELD(offset, width) PRM_FIELD(0x80 + (offset), width)

enum {
    PRM_REGISTER_ID = PRM_FIELD(0x50, 16),
    PRM_REGISTER_READ = 1, /* the op_mod */
    PRM_REGISTER_PORT = PRM_REGISTER_FIELD(0x008, 8),

    PRM_PORT_MTU_BYTES = 16,
    PRM_PORT_MAX_MTU = PRM_REGISTER_FIELD(0x020, 16),
    PRM_PORT_ACTIVE_MTU = PRM_REGISTER_FIELD(0x060, 16),

    PRM_PORT_SPEED_BYTES = 64,
    PRM_PORT_PROTOCOL = PRM_REGISTER_FIELD(0x01d, 3),
    PRM_PORT_ETHERNET_MODE = PRM_REGISTER_FIELD(0x100, 32),
    PRM_PORT_IB_WIDTH = PRM_REGISTER_FIELD(0x140, 16),
    PRM_PORT_IB_SPEED = PRM_REGISTER_FIELD(0x150, 16),
    PRM_PROTOCOL_IB = 1,
    PRM_PROTOCOL_ETHERNET = 4,

    PRM_GENERAL_INFO_BYTES = 160,
    PRM_INFO_HARDWARE_REVISION = PRM_REGISTER_FIELD(0x000, 16),
    PRM_INFO_FIRMWARE_MAJOR = PRM_REGISTER_FIELD(0x220, 32),
    PRM_INFO_FIRMWARE_MINOR = PRM_REGISTER_FIELD(0x240, 32),
    PRM_INFO_FIRMWARE_BUILD = PRM_REGISTER_FIELD(0x260, 32),

    PRM_LINK_MODE_BITS = 32,
};

/* In the verbs' codes; zeroes for a bit that stands for nothing known. */
struct prm_link {
    uint16_t speed;
    uint8_t width;
};

/* What a bit of PRM_PORT_ETHERNET_MODE stands for. */
static inline struct prm_link prm_ethernet_link(unsigned bit)
{
    enum {
        X1 = 1,
        X2 = 16,
        X4 = 2,
        X8 = 4,
        G10 = 4,
        G25 = 32,
        G50 = 64,
        G100 = 128
    };
    static const struct prm_link links[PRM_LINK_MODE_BITS] = {
        [4] = {G10, X1},  [5] = {G10, X4},   [6] = {G25, X1},   [7] = {G25, X2},  [8] = {G50, X1},
        [9] = {G25, X4},  [10] = {G50, X2},  [11] = {G100, X1}, [12] = {G50, X4}, [13] = {G100, X2},
        [15] = {G50, X8}, [16] = {G100, X4}, [19] = {G100, X8},
    };

    return links[bit];
}

/* The verbs' code for a bit of PRM_PORT_IB_WIDTH, or 0. */
static inline uint8_t prm_ib_width(unsigned bit)
{
    static const uint8_t widths[PRM_LINK_MODE_BITS] = {1, 16, 2, 4, 8};

    return widths[bit];
}
