/* SPDX-License-Identifier: MIT */
/* Data encryption keys, as the data path needs them. */
#pragma once

#include "common/prm/crypto.h"
#include "emulator/core/object.h"

enum {
    MAX_XTS_KEY_BYTES = 64,
};

struct dek {
    struct object object;
    struct object *pd;
    uint8_t key[MAX_XTS_KEY_BYTES + PRM_KEYTAG_BYTES];
    size_t key_bytes; /* of both halves; the tag follows */
    bool has_keytag, is_wrapped;
    uint64_t opaque;
};

extern const struct object_type dek_type;
