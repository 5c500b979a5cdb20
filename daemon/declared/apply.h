/* SPDX-License-Identifier: MIT */
/* One apply of a set: make the change or put the old set back, store it, and answer. */
#pragma once

#include "daemon/core/request.h"
#include "daemon/declared/execution.h"

struct rd_apply {
    /* Set by the caller. */
    struct rd_set *set;
    struct rd_request *request; /* NULL if the daemon started it; `declaration` is chosen then */
    struct rd_declaration *declaration; /* a reference; NULL to remove the set */
    bool dry_run;
    bool force;
    void (*overdue_changed)(struct rd_apply *apply);
    void (*done)(struct rd_apply *apply); /* the request has had its answer, but is not finished */

    bool is_from_file; /* what set->is_from_file becomes on success */
    bool is_answered;
    bool is_overdue; /* it has timed out, and still waits for a device */
    bool has_news;   /* it changed something that other sets may depend on */

    struct rd_execution change;
    struct rd_execution restoration;
    struct rd_job ending;
};

/* No other apply of the set may be under way. `done` may come before this returns. */
void rd_apply_start(struct rd_apply *apply);

void rd_apply_clear(struct rd_apply *apply);
