/* SPDX-License-Identifier: MIT */
/* The private state of an attachment to a region. */
#pragma once

#include "client/rdmad-verbs.h"
#include "client/verbs/tracking.h"
#include "protocol/sharing.h"

#include <pthread.h>

/* What attachments on one context and PD have in common. */
struct domain {
    unsigned int users; /* changed atomically; the last closes the PD and the context */
    char *primary;
    char *device;
    uint32_t epoch;
};

struct rdmad_region {
    char *id;
    uint64_t attachment;
    void *address;
    uint64_t iova; /* the same as `address`, or 0 if the region has offsets */
    size_t size;
    int memory_fd;
    int liveness_fd;
    bool is_unmapped; /* then `address` is NULL */
    bool is_published;
    bool is_read_only;
    struct json_object *labels;

    struct domain *domain; /* NULL if only the memory is attached */
    struct ibv_context *context;
    struct ibv_pd *pd;
    struct ibv_mr *mr;
    unsigned int access; /* of `mr` */
    bool is_shared;
    struct rdmad_region *next_with_offsets; /* in its context; see offsets.c */
    struct tracking *tracking;              /* NULL unless shared */

    pthread_mutex_t lock;     /* guards the rest */
    struct ibv_qp **qps;      /* the reported ones, by slot; NULL in a free one */
    size_t slot_count;        /* of `qps` */
    struct rd_qp_slot *table; /* what the daemon reads; may be NULL */
    struct import *imports;
};

/*
 * As rdmad_region_attach(), for "rdmactl run", whose program maps the region by itself. `flags`
 * must have RDMAD_ATTACH_MEMORY_ONLY or RDMAD_ATTACH_MUST_SHARE.
 */
int attach_unmapped(struct rdmad *client, const char *region, const char *device,
                    unsigned int flags, struct rdmad_region **ret,
                    struct rdmad_attach_error *error);

/* Sets `address` from `id`, `iova`, `size` and `memory_fd`. `protection` is as for mmap(). */
int map_region(struct rdmad_region *region, int protection, struct rdmad_attach_error *error);

/* Accepts a region that is not mapped. */
void unmap_region(struct rdmad_region *region);

/* These take the reply to region.attach. The second is as ibv_reg_mr_iova2(), on all of it. */
void note_publication(struct rdmad_region *region, const struct rdmad_reply *reply);
struct ibv_mr *register_pages(const struct rdmad_region *region, struct rdmad_reply *reply,
                              unsigned int access);

void destroy_reported_qps(struct rdmad_region *region);

/* Frees libmlx5's side of the imported objects, and leaves the kernel's objects alone. */
void drop_imports(struct rdmad_region *region);

/* After a library call that failed: negative, and never 0 even if it left errno alone. */
static inline int last_error(void)
{
    int number = errno;

    return number > 0 ? -number : -EIO;
}
