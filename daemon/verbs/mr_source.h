/* SPDX-License-Identifier: MIT */
/* Where an MR's memory comes from. A source is a parameter here, and an rd_mr_source. */
#pragma once

#include "daemon/verbs/mr.h"

/* The length of a null MR. */
#define RD_MR_ENDLESS UINT64_MAX

#define RD_PLAIN_ACCESS \
    (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | \
     IBV_ACCESS_REMOTE_ATOMIC)

extern const struct rd_name rd_mr_access_flags[];

#define RD_MR_PARAMS(X) \
    X(REF(pd), pd, "Protection domain", .required = true, .modifiable = true, .column = true) \
    X(SIZE, length, "How many bytes; by default all of the source from \"offset\" on", .min = 1) \
    X(FLAGS(rd_mr_access_flags), access, "What the device and its peers may do with it", \
      .modifiable = true, .column = true) \
    X(FD, fd, "A memfd, sealed against shrinking, to register in place of new memory") \
    X(FD, dmabuf_fd, "A dma-buf to register in place of new memory") \
    X(REF(region), region, "A region whose pages to register in place of new memory", \
      .foreign = true) \
    X(REF(dm), dm, "Device memory to register in place of new memory") \
    X(BOOL, null, "No memory at all: it reads as zeroes, and discards what is written") \
    X(SIZE, offset, "Where in the source it starts; but for \"dm\", a multiple of the page size") \
    X(HEX, iova, \
      "Address of its first byte in work requests; a multiple of the page size. By default 0, or " \
      "that byte's address in a region with pointers")
RD_PARAMS(rd_mr_params, RD_MR_PARAMS);

struct rd_mr_source {
    const char *name;         /* as an MR shows it */
    const char *description;  /* "an MR on ..." */
    const char *field;        /* the parameter that chooses it; NULL for the default */
    const char *way_to_bytes; /* a hint, if it has no `map` */
    uint64_t refused_access;

    /* In the kind's check: sets rd_mr.length and the call's cost. */
    int (*measure)(struct rd_call *call, struct rd_mr *mr);

    /* On a worker. A source of host memory has `map`, and any other has `enroll`. */
    int (*map)(struct rd_call *call, struct rd_mr *mr);          /* fills in rd_mr.memory */
    int (*enroll)(struct rd_call *call, const struct rd_mr *mr); /* sets the object's `hw` */
};

/* The one that the call's parameters choose. NULL, with an error, if they choose several. */
const struct rd_mr_source *rd_mr_source_choose(struct rd_call *call);

/* From the `start` hook of a module whose objects can be a source. */
void rd_mr_source_add(const struct rd_mr_source *source);

/* For a source's `measure` function. */
int rd_mr_take_range(struct rd_call *call, struct rd_mr *mr, uint64_t size);
int rd_mr_place_pages(struct rd_call *call, const struct rd_mr *mr);
int rd_mr_check_huge_offset(struct rd_call *call, uint64_t page_size);
int rd_mr_refuse_field(struct rd_call *call, const struct rd_mr *mr, const char *field);
