/* SPDX-License-Identifier: MIT */
/* One apply from end to end: make the change or put the old set back, store it, and answer. */
#pragma once

#include "daemon/core/request.h"
#include "daemon/declared/execution.h"
#include "daemon/declared/records.h"

struct rd_apply {
    /* The caller's. */
    struct rd_set *set;
    struct rd_request *request;         /* NULL for the daemon's own, which chooses its target */
    struct rd_declaration *declaration; /* a reference; NULL to remove the set */
    bool dry_run;
    bool force;
    void (*stalled)(void);
    void (*done)(struct rd_apply *apply); /* the request has had its answer, but is not finished */

    bool is_answered;
    bool is_overdue; /* a device holds it up */
    bool has_news;   /* other sets may fare differently now */

    struct rd_execution change;
    struct rd_execution restoration;
    struct rd_record_update update;
};

/* No other apply of the set may be under way. `done` may come before this returns. */
void rd_apply_start(struct rd_apply *apply);

void rd_apply_free(struct rd_apply *apply);
