/* SPDX-License-Identifier: MIT */
/* One apply from end to end: make the change or put the old set back, store it, and answer. */
#pragma once

#include "daemon/core/request.h"
#include "daemon/declared/execution.h"

struct rd_apply {
    /* The caller's. */
    struct rd_set *set;
    struct rd_request *request;         /* NULL for the daemon's own, which chooses its target */
    struct rd_declaration *declaration; /* a reference; NULL to remove the set */
    bool dry_run;
    bool force;
    void (*overdue_changed)(struct rd_apply *apply);
    void (*done)(struct rd_apply *apply); /* the request has had its answer, but is not finished */

    bool is_from_file; /* what the set will be if this succeeds */
    bool is_answered;
    bool is_overdue; /* a device holds it up */
    bool has_news;   /* other sets may fare differently now */

    struct rd_execution change;
    struct rd_execution restoration;
    struct rd_job ending;
};

/* No other apply of the set may be under way. `done` may come before this returns. */
void rd_apply_start(struct rd_apply *apply);

void rd_apply_clear(struct rd_apply *apply);
