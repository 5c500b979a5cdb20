/* SPDX-License-Identifier: MIT */
/*
 * Attachers' QPs in the leaves of a region's tree. Which is in which stands in the attachers'
 * tables, so it outlasts the daemon and ends with the QP. All of these need the region's turn.
 */
#pragma once

#include "daemon/region/qp_table.h"

enum rd_side {
    RD_REQUESTOR,
    RD_RESPONDER,
    RD_SIDES
};

/* On a worker, with the QP's context as the call's. `leaves` are element ids, or 0 for none. */
int rd_member_place(struct rd_call *call, struct rd_reported_qp *qp,
                    const uint32_t leaves[RD_SIDES]);

/* On a worker: takes it out of its leaves, if it is in a state to leave them. */
void rd_member_leave(struct rd_reported_qp *qp);

/* On a worker: takes out of the call's leaf all that are in a state to leave it. */
void rd_members_evict(struct rd_call *call);

/* The check_unused function of nodes and leaves. */
int rd_members_check_none(const struct rd_object *element, struct rd_error *error);
