/* SPDX-License-Identifier: MIT */
/* How an attacher's QP is shown, and what regions need of a provider that has scheduling leaves. */
#pragma once

#include "daemon/region/qp_table.h"
#include "daemon/verbs/qp.h"

enum rd_side {
    RD_REQUESTOR,
    RD_RESPONDER,
    RD_SIDES
};

/* For workers that hold the region's lock. */
struct rd_leaf_ops {
    /* The number by which QP tables name the object; 0 if it is no leaf. */
    uint32_t (*number_of)(const struct rd_object *object);
    /* Takes the QP out of its leaves, if it is in a state to leave them. */
    void (*leave)(struct rd_reported_qp *qp);
};

#define RD_REGION_QP(X) \
    X(U32, qp_num, "Its number", .column = true) \
    X(DEVICE, device, "Its device", .column = true) \
    X(ENUM(rd_qp_states), qp_state, "Its state; null if the device does not tell", \
      .nullable = true, .column = true) \
    X(U32, dest_qp_num, "Number of its peer; null if it has none", .nullable = true, \
      .column = true) \
    X(GID, dgid, "Its peer's GID, in a shared context and on a global path", .nullable = true, \
      .column = true) \
    X(U32, dlid, "Its peer's LID, in a shared context on InfiniBand", .nullable = true) \
    X(COUNT, attachment, "The attachment that reported it") \
    X(STRING, user, "Who attached", .column = true) \
    X(U32, pid, "The process that attached", .column = true) \
    X(STRING, requestor, "Id of the leaf for the requests that it sends", .nullable = true, \
      .column = true) \
    X(STRING, responder, "Id of the leaf for its answers", .nullable = true, .column = true)
RD_RESULT(region_qp, RD_REGION_QP);

/* On a worker. The caller owns the strings in it. */
struct region_qp rd_region_qp_describe(const struct rd_reported_qp *qp);
