/* SPDX-License-Identifier: MIT */
/* What --region and --leaf do. Each of these reports why it could not. */
#pragma once

#include "client/rdmad-verbs.h"

/* A new attachment, which has no mapping. NULL if the program is to open the device as usual. */
struct rdmad_region *attach_on(struct ibv_device *device);

/* As open() on the region's memory. */
int open_region_memory(int flags);

/* The daemon's MR, cut to this range, or NULL if the program is to register it as usual. */
struct ibv_mr *borrow_registration(struct rdmad_region *region, struct ibv_pd *pd, void *address,
                                   size_t length, unsigned int access);

/* For a reported QP in INIT. `region` is NULL if the QP is in another context. */
bool join_leaf(struct rdmad_region *region, struct ibv_qp *qp);

/* After the QP's reset. */
void leave_leaf(struct rdmad_region *region, struct ibv_qp *qp);
