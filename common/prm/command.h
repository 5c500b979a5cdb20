/* SPDX-License-Identifier: MIT */
/* The header of every firmware command and reply, and the status codes. */
#pragma once

#include "common/prm/field.h"

#include <errno.h>
#include <stdbool.h>

enum {
    PRM_HEADER_BYTES = 16,

    PRM_IN_OPCODE = PRM_FIELD(0x00, 16),
    PRM_IN_UID = PRM_FIELD(0x10, 16),
    PRM_IN_OP_MOD = PRM_FIELD(0x30, 16),
    PRM_IN_NUMBER = PRM_FIELD(0x48, 24), /* the QP, SQ or TIS that the command is about */

    PRM_OUT_STATUS = PRM_FIELD(0x00, 8),
    PRM_OUT_SYNDROME = PRM_FIELD(0x20, 32),
};

/* General objects share four opcodes and are told apart by a type. */
enum {
    PRM_OP_CREATE_GENERAL_OBJECT = 0xa00,
    PRM_OP_MODIFY_GENERAL_OBJECT = 0xa01,
    PRM_OP_QUERY_GENERAL_OBJECT = 0xa02,
    PRM_OP_DESTROY_GENERAL_OBJECT = 0xa03,

    PRM_GENERAL_TYPE = PRM_FIELD(0x30, 16),
    PRM_GENERAL_ID = PRM_FIELD(0x40, 32), /* in commands and in replies */
    PRM_GENERAL_LOG_RANGE = PRM_FIELD(0x63, 5),
};

/* Whether the command that creates a general object of @type carries a key or a credential. */
static inline bool prm_holds_secret(unsigned type)
{
    enum {
        ENCRYPTION_KEY = 0x0c,
        CREDENTIAL = 0x1d,
        IMPORT_KEK = 0x1e,
        CRYPTO_LOGIN = 0x1f
    };

    return type == ENCRYPTION_KEY || type == CREDENTIAL || type == IMPORT_KEK ||
           type == CRYPTO_LOGIN;
}

enum prm_status {
    PRM_STATUS_OK = 0x00,
    PRM_STATUS_INTERNAL_ERROR = 0x01,
    PRM_STATUS_BAD_OPCODE = 0x02,
    PRM_STATUS_BAD_PARAMETER = 0x03,
    PRM_STATUS_BAD_SYSTEM_STATE = 0x04,
    PRM_STATUS_BAD_RESOURCE = 0x05,
    PRM_STATUS_RESOURCE_BUSY = 0x06,
    PRM_STATUS_EXCEEDS_LIMIT = 0x08,
    PRM_STATUS_BAD_RESOURCE_STATE = 0x09,
    PRM_STATUS_BAD_INDEX = 0x0a,
    PRM_STATUS_NO_RESOURCES = 0x0f,
    PRM_STATUS_BAD_QP_STATE = 0x10,
    PRM_STATUS_BAD_PACKET = 0x30,
    PRM_STATUS_TOO_MANY_CQES = 0x40,
    PRM_STATUS_BAD_INPUT_LENGTH = 0x50,
    PRM_STATUS_BAD_OUTPUT_LENGTH = 0x51,
};

/* The negative errno that the kernel and libmlx5 make of a status. */
static inline int prm_status_errno(unsigned status)
{
    switch (status) {
    case PRM_STATUS_OK:
        return 0;
    case PRM_STATUS_BAD_OPCODE:
    case PRM_STATUS_BAD_PARAMETER:
    case PRM_STATUS_BAD_RESOURCE:
    case PRM_STATUS_BAD_RESOURCE_STATE:
    case PRM_STATUS_BAD_INDEX:
    case PRM_STATUS_BAD_QP_STATE:
    case PRM_STATUS_BAD_PACKET:
    case PRM_STATUS_TOO_MANY_CQES:
        return -EINVAL;
    case PRM_STATUS_RESOURCE_BUSY:
        return -EBUSY;
    case PRM_STATUS_EXCEEDS_LIMIT:
        return -ENOMEM;
    case PRM_STATUS_NO_RESOURCES:
        return -EAGAIN;
    default:
        return -EIO;
    }
}
