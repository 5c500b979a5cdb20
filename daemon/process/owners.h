/* SPDX-License-Identifier: MIT */
/* Which process each entry of a dump belongs to. */
#pragma once

#include "daemon/core/affected_process.h"
#include "daemon/process/dump.h"

#include <infiniband/verbs.h>

#define RD_AMOUNTS(X) \
    X(U32, qps, "QPs, without those made through DevX", .column = true) \
    X(U32, cqs, "CQs", .column = true) \
    X(U32, mrs, "MRs", .column = true) \
    X(SIZE, registered_bytes, "The sum of the MRs' lengths", .column = true)
RD_RESULT(rd_amounts, RD_AMOUNTS);

/* In rising order: a process has the highest of its QPs'. */
enum rd_motion {
    RD_STILL,
    RD_MOTION_UNKNOWN,
    RD_MOVING,
};

struct rd_process {
    struct rd_affected_process identity; /* without `qps` and `age_ms` */
    struct rd_amounts amounts;
    uint32_t qp_states[IBV_QPS_ERR + 1];
    enum rd_motion motion;
    GPtrArray *tracked[RD_TRACKED_TYPES]; /* rd_tracked, in the snapshot's dump */
    GHashTable *counters;                 /* interned name -> uint64_t; NULL if none are bound */
};

/*
 * On a worker: sets the entries' `owner`, where one can be found. `claims` maps QP numbers to pids,
 * or is NULL. Returns the processes by pid, with only their identity filled in; the array owns
 * them.
 */
GPtrArray *rd_owners_find(struct rd_dump *dump, GHashTable *claims);
