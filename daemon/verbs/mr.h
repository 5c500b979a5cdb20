/* SPDX-License-Identifier: MIT */
/* What other kinds need of memory regions. */
#pragma once

#include "daemon/base/memory.h"
#include "daemon/core/kind.h"

#include <infiniband/verbs.h>

extern const struct rd_name rd_access_flags[], rd_remote_access_flags[];

#define RD_WRITING_ACCESS \
    (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC | \
     IBV_ACCESS_MW_BIND)

/* An MR's `extra`. */
struct rd_mr {
    /* Known as soon as it is planned. */
    const struct rd_mr_source *source;
    uint64_t length;
    uint64_t iova;
    bool is_read_only; /* its source may not be written, and `memory.fd` cannot do so */

    struct rd_memory memory; /* none unless its source is mapped */
    /* What the device has now, which in a transaction may lag behind the parameters. */
    struct ibv_pd *pd;
    uint64_t access;
    bool is_unusable; /* after a failed re-registration; its `hw` may be NULL */
};

/* Its access flags, with the changes that the transaction has planned so far. */
uint64_t rd_mr_access(const struct rd_object *mr);

/* Whether the daemon can reach its bytes. NULL stands for an mkey, whose bytes it cannot. */
bool rd_mr_is_mapped(const struct rd_object *mr);

#define RD_SGE(X) \
    X(REF(mr), mr, "Memory region") \
    X(REF(mkey), mkey, "Or an indirect memory key") \
    X(SIZE, offset, "Where the bytes start in it") \
    X(SIZE, length, "How many bytes; by default all the rest")
RD_PARAMS(rd_sge, RD_SGE);

/* The range of `region` that parameters with an "offset" and an optional "length" give. */
#define RD_SGE_OF(region, p) \
    ((struct rd_sge){.mr = (region), \
                     .offset = (p)->offset, \
                     .length = (p)->length, \
                     .has_length = (p)->has_length})

/* Refuses a range that is not wholly inside its MR, and an MR that is not usable. */
int rd_sge_check(const struct rd_sge *sge, const char *field, struct rd_error *error);

/*
 * On a worker: the same, now that an mkey has the length that earlier steps gave it; and the range
 * must be short enough for a work request.
 */
int rd_sge_check_now(const struct rd_sge *sge, const char *field, struct rd_error *error);

/* These need a range that has passed the check. */
struct ibv_sge rd_sge_convert(const struct rd_sge *sge);
uint64_t rd_sge_length(const struct rd_sge *sge);
uint64_t rd_sge_iova(const struct rd_sge *sge);
uint8_t *rd_sge_address(const struct rd_sge *sge); /* in an MR that is mapped */

/* Refuses access that writes, if the MR is read-only. */
int rd_mr_check_writing(const struct rd_object *mr, uint64_t access, struct rd_error *error);

/* Refuses remote changes to memory that is not writable locally, as the verbs demand. */
int rd_check_access(uint64_t access, struct rd_error *error);
