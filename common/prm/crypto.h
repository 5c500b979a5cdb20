/* SPDX-License-Identifier: MIT */
/* Crypto logins, data encryption keys, and the byte stream format that applies one. */
#pragma once

#include "common/prm/field.h"

enum {
    PRM_OBJECT_DEK = 0x0c,
    PRM_OBJECT_CRYPTO_LOGIN = 0x1f,

    PRM_CRYPTO_OBJECT_BYTES = 0x880 / 8, /* of both objects' commands and replies */
    PRM_KEY_WRAP_BYTES = 8,              /* what AES key wrap adds */
    PRM_KEYTAG_BYTES = 8,
    PRM_TWEAK_BYTES = 16,
};

/* PRM_PAGE_GENERAL, then PRM_PAGE_CRYPTO */
enum {
    PRM_CAP_XTS_MULTI_BLOCK = PRM_FIELD(0x3f2, 1),
    PRM_CAP_XTS_SINGLE_BLOCK = PRM_FIELD(0x3f1, 1),
    PRM_CAP_CRYPTO = PRM_FIELD(0x469, 1),

    PRM_CAP_WRAPPED_OPERATIONAL = PRM_FIELD(0x00, 1),
    PRM_CAP_WRAPPED_XTS = PRM_FIELD(0x1d, 1),
    PRM_CAP_LOG_MAX_DEKS = PRM_FIELD(0x2b, 5),
};

/* From the start of the command or reply. */
enum {
    PRM_LOGIN_CREDENTIAL_ID = PRM_FIELD(0x108, 24),
    PRM_LOGIN_KEK_ID = PRM_FIELD(0x128, 24),
    PRM_LOGIN_CREDENTIAL = 0x280 / 8,
    PRM_LOGIN_CREDENTIAL_BYTES = 48,

    PRM_DEK_KEY_SIZE = PRM_FIELD(0x0d4, 4), /* 0: 128 bits, 1: 256 */
    PRM_DEK_HAS_KEYTAG = PRM_FIELD(0x0d8, 1),
    PRM_DEK_PURPOSE = PRM_FIELD(0x0dc, 4),
    PRM_DEK_PD = PRM_FIELD(0x0e8, 24),
    PRM_DEK_OPAQUE = PRM_FIELD(0x200, 64),
    PRM_DEK_KEY = 0x280 / 8,

    PRM_DEK_PURPOSE_XTS = 3,
};

/* A byte stream format of PRM_BSF_TYPE_CRYPTO. */
enum {
    PRM_BSF_ORDER = PRM_FIELD(0x008, 8),
    PRM_BSF_STANDARD = PRM_FIELD(0x018, 8), /* 0: AES-XTS */
    PRM_BSF_DATA_UNIT = PRM_FIELD(0x040, 8),
    PRM_BSF_TWEAK = PRM_FIELD(0x080, 128),
    PRM_BSF_DEK = PRM_FIELD(0x108, 24),
    PRM_BSF_KEYTAG = PRM_FIELD(0x140, 64),
};

/* Which side is encrypted, and whether its signatures are too. */
enum prm_crypto_order {
    PRM_ENCRYPTED_WIRE_AND_SIGNATURE,
    PRM_ENCRYPTED_MEMORY_AND_SIGNATURE,
    PRM_ENCRYPTED_WIRE_DATA,
    PRM_ENCRYPTED_MEMORY_DATA,
};
