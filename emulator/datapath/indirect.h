/* SPDX-License-Identifier: MIT */
/* Indirect memory keys, which lay pieces of other keys end to end. */
#pragma once

#include "emulator/datapath/transform.h"
#include "emulator/verbs/mkey.h"

struct layout_entry {
    uint32_t key;
    uint64_t address;
    uint32_t size, stride;
};

/* mkey.length is the length on the wire, with its signatures. */
struct indirect {
    struct mkey mkey;
    uint32_t max_entries, max_bsf_bytes;
    bool needs_cipher;

    GArray *entries;        /* layout_entry */
    uint32_t repeat_count;  /* 1 for a list */
    uint64_t pattern_bytes; /* of all entries, once */
    uint64_t memory_bytes;
    struct transform transform;
    bool has_reported; /* a bad signature, since it was last told to watch for one */
};

extern const struct object_type indirect_type, psv_type;

/* indirect_commands.c. The rights that a CREATE_MKEY command asks for. */
unsigned mkey_command_rights(const uint8_t *in);

/* indirect.c */
bool indirect_transfer(const struct mkey *mkey, const struct access *access, uint64_t offset,
                       void *data, size_t size);
