/* SPDX-License-Identifier: MIT */
/*
 * The queue of applies. Those of one set, or of sets that have a name in common, run one after
 * another in the order in which they came. Others run side by side, so that a stalled device holds
 * up only the sets that need it.
 */
#pragma once

#include "daemon/core/request.h"
#include "daemon/declared/set.h"

/* Which applies may start, while the daemon is starting. */
enum rd_gate {
    RD_GATE_SHUT,
    RD_GATE_AJAR, /* all but sets with regions, which may still be being restored */
    RD_GATE_OPEN,
};

/* Answers and finishes the request. It takes over `declaration`; NULL removes the set. */
void rd_queue_request(struct rd_request *request, struct rd_set *set,
                      struct rd_declaration *declaration, bool dry_run, bool force);

/* Queues a re-apply from the set's file, or from its last good version. */
void rd_queue_reconcile(struct rd_set *set);

/* The same for each set that failed, waits or lacks an object. */
void rd_queue_unsettled(void);

void rd_queue_set_gate(enum rd_gate gate);
bool rd_queue_is_empty(void);

/* Refuses what has not started, and all that comes later. */
void rd_queue_stop(void);
