/* SPDX-License-Identifier: MIT */
/* What other modules need of device memory. */
#pragma once

#include "daemon/core/kind.h"

/* The device reports its operations as a mask of this many bits. */
#define RD_DM_OPERATIONS 32

/* A dm's `extra`. */
struct rd_dm {
    uint8_t *operations[RD_DM_OPERATIONS]; /* each one's address, once used; the kind unmaps them */
};

#define RD_DM_PLACE(X) \
    X(REF(dm), id, "Id or name of the device memory", .required = true) \
    X(SIZE, offset, "Where to start")

#define RD_DM_BYTES(X) X(BYTES, data, "The bytes")
RD_RESULT(dm_bytes, RD_DM_BYTES);

#define RD_DM_WRITTEN(X) X(SIZE, length, "How many bytes were written")
RD_RESULT(dm_written, RD_DM_WRITTEN);

uint64_t rd_dm_length(const struct rd_object *dm);

/*
 * Refuses a range that the daemon cannot reach in the call's target, or whose offset or length is
 * no multiple of `unit`. libmlx5's own check lets a range wrap around.
 */
int rd_dm_check_range(struct rd_call *call, uint64_t offset, uint64_t length,
                      const char *length_field, unsigned int unit);
