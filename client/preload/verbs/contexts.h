/* SPDX-License-Identifier: MIT */
/* The contexts that the program has opened. */
#pragma once

#include "client/rdmad-verbs.h"

#include <sys/queue.h>

struct context {
    LIST_ENTRY(context) link;
    struct ibv_context *verbs;
    struct rdmad_region *region; /* the attachment that it comes from, or NULL */
    pid_t pid;                   /* of the opener */
    void *qps;                   /* a tsearch() tree, which is qps.c's */

    /* The provider's */
    struct ibv_qp *(*create_qp_ex)(struct ibv_context *, struct ibv_qp_init_attr_ex *);
    struct ibv_cq_ex *(*create_cq_ex)(struct ibv_context *, struct ibv_cq_init_attr_ex *);
};

/* Lasts until the program closes it. NULL if it was opened unseen, which is then reported. */
struct context *find_context(struct ibv_context *verbs);

/* NULL unless the context is a region's. */
struct rdmad_region *region_of(struct ibv_context *verbs);
