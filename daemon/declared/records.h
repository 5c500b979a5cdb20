/* SPDX-License-Identifier: MIT */
/* Sets that were applied by hand, in the state directory. */
#pragma once

#include "daemon/core/job.h"
#include "daemon/declared/set.h"

/* At start: enters each stored set in the table, as in force. */
void rd_records_load(void);

/* If not, there may be stored sets that the table lacks. */
bool rd_records_were_listed(void);

/* Embed it, zeroed. The caller clears `error`. */
struct rd_record_update {
    struct rd_job job;
    char *name;
    char *body;
    struct rd_error error;
};

/* Writes the set's record on a worker, or with `declaration` NULL removes it. */
void rd_record_update_start(struct rd_record_update *update, const struct rd_set *set,
                            const struct rd_declaration *declaration, rd_job_fn done);
