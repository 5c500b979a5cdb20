/* SPDX-License-Identifier: MIT */
/*
 * Carrying out a difference.
 *
 * It is one transaction that creates and modifies, then commits the journal, and destroys last, so
 * that nearly every failure is undone in full. Only if the old objects prove to be in the way of
 * the new ones does a second try destroy first.
 */
#pragma once

#include "daemon/core/txn.h"
#include "daemon/declared/journal.h"

enum rd_stage {
    RD_STAGE_ALL,
    RD_STAGE_DESTROYS,
    RD_STAGE_REST,
};

/* Embed it, zeroed. */
struct rd_execution {
    /* Set by the caller. */
    struct rd_difference difference;
    bool dry_run;
    enum rd_record_change record_change;
    bool restores; /* it puts the old set back, so its journal is committed from the start */
    void (*timed_out)(struct rd_execution *execution); /* `error` is set, and `done` will follow */
    void (*done)(struct rd_execution *execution);      /* may free it */

    /* The outcome. */
    struct rd_error error;
    bool destroys_first;
    bool has_acted;    /* after a failure: some steps may have taken effect */
    GPtrArray *strays; /* after a failure: the new objects that still exist */

    struct rd_journal journal; /* the caller ends it, once it knows which set is in force */
    struct rd_job job;
    enum rd_stage stage;
    struct rd_session *session;
    GArray *steps;      /* rd_step */
    GPtrArray *changes; /* for each step; NULL for the commit */
    bool wants_second_try;
};

/* Finds the difference, and carries it out. `done` may come before this returns. */
void rd_execution_start(struct rd_execution *execution);

/* Leaves it zeroed. */
void rd_execution_clear(struct rd_execution *execution);
