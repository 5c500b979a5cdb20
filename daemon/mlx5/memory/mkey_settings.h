/* SPDX-License-Identifier: MIT */
/* What mkey.configure gives a memory key: rights, a layout, signatures and encryption. */
#pragma once

#include "common/prm/crypto.h"
#include "daemon/mlx5/support.h"

#define RD_MAX_LAYOUT_ENTRIES 64 /* a request has room for no more */

enum rd_layout_type {
    RD_LAYOUT_LIST,
    RD_LAYOUT_INTERLEAVED,
};

/* It continues enum mlx5dv_sig_crc_type. */
#define RD_SIG_T10DIF (MLX5DV_SIG_CRC_TYPE_CRC64_XP10 + 1)

extern const struct rd_name rd_mkey_access_flags[], rd_layout_types[], rd_signature_types[],
    rd_guard_types[], rd_t10dif_flags[], rd_signature_orders[];

#define RD_LAYOUT_ENTRY(X) \
    X(REF(mr), mr, "Memory region", .required = true) \
    X(SIZE, offset, "Where the bytes start in it", .always = true) \
    X(SIZE, length, "How many bytes; by default all the rest", .min = 1) \
    X(U16, skip, "In an interleaved layout: the gap before its bytes of the next round", \
      .unit = "bytes")
RD_PARAMS(rd_layout_entry, RD_LAYOUT_ENTRY);

#define RD_MKEY_LAYOUT(X) \
    X(ENUM(rd_layout_types), type, "Whether the entries come once (the default), or in rounds", \
      .tag = true, .always = true) \
    X(LIST(STRUCT(rd_layout_entry)), entries, "The pieces, in order", .required = true, .min = 1, \
      .max = RD_MAX_LAYOUT_ENTRIES) \
    X(U32, repeat_count, "How many rounds", .when = "interleaved", .required = true, .min = 1)
RD_PARAMS(rd_mkey_layout, RD_MKEY_LAYOUT);

#define RD_SIG_DOMAIN(X) \
    X(ENUM(rd_signature_types), type, "What follows each block", .tag = true, .required = true) \
    X(SIZE, block_size, "Size of a block without it: 512, 520, 4048, 4096 or 4160", \
      .initial = 512) \
    X(ENUM(rd_guard_types), bg_type, "How the guard is computed; by default crc", \
      .when = "t10dif") \
    X(U16, bg, "The guard's seed: 0 or 0xffff", .when = "t10dif", .hex = true) \
    X(U16, app_tag, "Application tag", .when = "t10dif", .hex = true) \
    X(U32, ref_tag, "Reference tag", .when = "t10dif") \
    X(FLAGS(rd_t10dif_flags), flags, "Options", .when = "t10dif") \
    X(HEX, seed, "The CRC's seed: 0, or by default all ones", .when = "crc32 crc32c crc64_xp10")
RD_PARAMS(rd_sig_domain, RD_SIG_DOMAIN);

#define RD_MKEY_SIGNATURE(X) \
    X(STRUCT(rd_sig_domain), mem, "The signatures that the blocks have in memory") \
    X(STRUCT(rd_sig_domain), wire, "Those that they have on the wire") \
    X(U8, check_mask, "Bytes of a signature to check, the first as 0x80; by default all", \
      .hex = true) \
    X(U8, copy_mask, "Bytes to copy between the two; by default those that are set up alike", \
      .hex = true)
RD_PARAMS(rd_mkey_signature, RD_MKEY_SIGNATURE);

#define RD_MKEY_CRYPTO(X) \
    X(REF(dek), dek, "The AES-XTS key", .required = true) \
    X(BOOL, encrypt_on_tx, "True: memory holds the plaintext. False: the wire does", \
      .initial = true) \
    X(SIZE, data_unit_size, "Bytes under one tweak: 512, 520, 4048, 4096 or 4160", .initial = 512) \
    X(U64, sector, "The first unit's tweak, as a number; by default 0") \
    X(BYTES, initial_tweak, "Or all 16 bytes of it, the least significant first", \
      .min = PRM_TWEAK_BYTES, .max = PRM_TWEAK_BYTES) \
    X(BYTES, keytag, "The key's tag, if it has one", .secret = true, .min = PRM_KEYTAG_BYTES, \
      .max = PRM_KEYTAG_BYTES) \
    X(ENUM(rd_signature_orders), signature_crypto_order, \
      "Which comes first on the way to the wire; by default the cipher")
RD_PARAMS(rd_mkey_crypto, RD_MKEY_CRYPTO);

#define RD_MKEY_SETTINGS(X) \
    X(FLAGS(rd_mkey_access_flags), access, "What may be done through it, besides local reads", \
      .optional = true, .column = true) \
    X(STRUCT(rd_mkey_layout), layout, "The memory behind it", .optional = true, .edge = true) \
    X(STRUCT(rd_mkey_signature), signature, \
      "Block signatures to add, check and strip; {} for none", .optional = true) \
    X(STRUCT(rd_mkey_crypto), crypto, "Encryption", .optional = true, .edge = true)
RD_PARAMS(rd_mkey_settings, RD_MKEY_SETTINGS);

/* In mkey_layout.c. All but the first need a layout that has passed rd_layout_check(). */
int rd_layout_check(struct rd_call *call, const struct rd_mkey_layout *layout);
int rd_layout_check_pd(struct rd_call *call, const struct rd_mkey_layout *layout,
                       const struct ibv_pd *pd);
uint64_t rd_layout_bytes(const struct rd_mkey_layout *layout);
size_t rd_layout_slots(const struct rd_mkey_layout *layout); /* of the key's max_entries */
void rd_layout_set(struct mlx5dv_qp_ex *qp, const struct rd_mkey_layout *layout);
/* A whole request, through the older builders, which know only rights and layouts. */
void rd_layout_build(struct mlx5dv_qp_ex *qp, struct mlx5dv_mkey *mkey, uint32_t access,
                     const struct rd_mkey_layout *layout);

/* In mkey_transform.c. */
static inline bool rd_signature_is_set(const struct rd_mkey_signature *signature)
{
    return signature->has_mem || signature->has_wire;
}

int rd_signature_check(struct rd_call *call, const struct rd_mkey_signature *signature);
int rd_crypto_check(struct rd_call *call, const struct rd_mkey_crypto *crypto);
/* On a worker: whether the device can do these together, on a layout of that size. */
int rd_transform_check(struct rd_call *call, const struct rd_mkey_settings *settings,
                       uint64_t memory_bytes);
uint64_t rd_signature_wire_bytes(const struct rd_mkey_signature *signature, uint64_t memory_bytes);
void rd_signature_set(struct mlx5dv_qp_ex *qp, const struct rd_mkey_signature *signature);
void rd_crypto_set(struct mlx5dv_qp_ex *qp, const struct rd_mkey_crypto *crypto);
