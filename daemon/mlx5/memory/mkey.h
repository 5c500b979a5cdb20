/* SPDX-License-Identifier: MIT */
/* What the files of the mkey kind share. */
#pragma once

#include "daemon/mlx5/memory/mkey_settings.h"

extern const struct rd_name rd_mkey_create_flags[];

#define RD_MKEY_PARAMS(X) \
    X(REF(pd), pd, "Protection domain", .required = true, .column = true) \
    X(FLAGS(rd_mkey_create_flags), create_flags, "What it must be able to do; always indirect", \
      .initial = MLX5DV_MKEY_INIT_ATTR_FLAGS_INDIRECT) \
    X(U16, max_entries, "Least number of entries that its layouts can have", .initial = 16, \
      .min = 1, .max = UINT16_MAX - 3)
RD_PARAMS(rd_mkey_params, RD_MKEY_PARAMS);

#define RD_MKEY_STATE(X) \
    X(U32, lkey, "Key for local access", .hex = true, .column = true) \
    X(U32, rkey, "Key for remote access", .hex = true, .column = true) \
    X(U16, max_entries, "Most entries in a layout; an interleaved one takes one for itself") \
    X(SIZE, length, "The bytes that requests can address, from 0, with the wire's signatures", \
      .column = true) \
    X(BOOL, usable, "False once an attempt to destroy it has taken its signatures away") \
    X(INLINE(rd_mkey_settings), settings, "")
RD_RESULT(rd_mkey_state, RD_MKEY_STATE);

static inline bool rd_mkey_has(const struct rd_object *mkey, uint32_t create_flag)
{
    return RD_PARAMS_OF(mkey, rd_mkey_params)->create_flags & create_flag;
}

/* On a worker. */
int rd_mkey_check_usable(const struct rd_object *mkey, struct rd_error *error);
uint64_t rd_mkey_length(const struct rd_object *mkey);
uint32_t rd_mkey_lkey(const struct rd_object *mkey);
