/* SPDX-License-Identifier: MIT */
/*
 * What a key does to the bytes between memory and the wire: it checks and strips one domain's
 * signatures, adds the other's, and encrypts or decrypts on either side of that.
 */
#pragma once

#include "emulator/firmware/crypto.h"

enum domain_index {
    DOMAIN_MEMORY,
    DOMAIN_WIRE,
};

enum signature_type {
    SIGNATURE_NONE,
    SIGNATURE_T10DIF_CRC,
    SIGNATURE_T10DIF_CHECKSUM,
    SIGNATURE_CRC32,
    SIGNATURE_CRC32C,
    SIGNATURE_CRC64_XP10,
};

struct domain {
    enum signature_type type;
    uint32_t block_bytes; /* without the signature */
    uint64_t seed;
    uint16_t app_tag;
    uint32_t ref_tag;
    bool remaps, app_escapes, app_ref_escapes;
};

struct signing {
    struct domain domains[2];
    uint64_t check_mask, copy_mask; /* over a signature */
};

struct cipher {
    uint32_t unit_bytes; /* 0: there is none */
    bool encrypts_on_send;
    enum domain_index side;         /* of the signature step */
    uint32_t dek;                   /* by number: destroying it leaves the key useless */
    uint8_t tweak[PRM_TWEAK_BYTES]; /* little-endian */
    uint8_t keytag[PRM_KEYTAG_BYTES];
};

struct transform {
    struct signing signing;
    struct cipher cipher;
};

/* A signature is held as a big-endian number that starts at the top bit. */
struct signature_error {
    bool found;
    enum domain_index domain;
    uint64_t stored, computed, bad_bits;
    uint64_t offset; /* of its block, in its domain and from the start of the transfer */
};

/* Bytes on their way through a key. */
struct stream {
    const struct transform *transform;
    const struct object *pd;
    enum domain_index from;
    GByteArray *bytes;
    uint64_t offset; /* of the bytes in their present form, from the start of the key */
    struct signature_error error;
};

/* signature.c */
bool signing_parse(struct signing *signing, const uint8_t *bsf);
size_t signature_bytes(const struct domain *domain);
const char *signature_name(const struct domain *domain);
bool signature_is_t10dif(const struct domain *domain);
/* How many bytes of data lie in @size bytes of a domain, and the other way round. */
uint64_t domain_to_data(const struct domain *domain, uint64_t size);
uint64_t data_to_domain(const struct domain *domain, uint64_t size);
/* Fails unless the bytes start at a block. */
bool signing_apply(struct stream *stream);

/* cipher.c */
bool cipher_parse(struct cipher *cipher, const uint8_t *bsf, const struct device *device);
/* Fails unless the bytes start at a data unit. */
bool cipher_apply(struct stream *stream);
