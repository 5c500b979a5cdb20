/* SPDX-License-Identifier: MIT */
/*
 * Attachers' QPs in the leaves of a region's scheduling tree. Each QP's leaves are stored in its
 * attacher's QP table, which outlasts the daemon. All of these need the region's lock.
 */
#pragma once

#include "daemon/region/region_qps.h"

/* On a worker, with the QP's context as the call's. `leaves` are element ids, or 0 for none. */
int rd_member_place(struct rd_call *call, struct rd_reported_qp *qp,
                    const uint32_t leaves[RD_SIDES]);

extern const struct rd_leaf_ops rd_mlx5_leaf_ops;

/* On a worker: takes every QP out of the call's leaf, if its state allows that. */
void rd_members_evict(struct rd_call *call);

/* The check_unused function of nodes and leaves. */
int rd_members_check_none(const struct rd_object *element, struct rd_error *error);
