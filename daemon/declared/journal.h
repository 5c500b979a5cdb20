/* SPDX-License-Identifier: MIT */
/*
 * The journal of an apply, which tells the next start which set is in force after a crash.
 *
 * An apply creates, commits and then destroys. Until the commit, its journal has the next start
 * discard the stored objects that it has made. From then on, the journal has it discard those that
 * the apply is to destroy, and store the new set. Nothing else outlives the daemon, and what was
 * modified follows the set in force.
 */
#pragma once

#include "daemon/declared/difference.h"

/* Embed it, zeroed. Its texts are made on the loop, so that workers need nothing else. */
struct rd_journal {
    char *name;        /* remove this record to end it; NULL if none is needed */
    char *uncommitted; /* its text before the commit; may be NULL */
    char *committed;

    /* The set's own record; `record` is NULL if that stays as it is. */
    char *record;
    char *old_body, *new_body; /* NULL: it has none */
};

/* What an apply does to its set's record. */
enum rd_record_change {
    RD_RECORD_STAYS,
    RD_RECORD_IS_WRITTEN,
    RD_RECORD_IS_REMOVED,
};

/* Makes the texts, for a difference that has been found. False if none is needed. */
bool rd_journal_plan(struct rd_journal *journal, const struct rd_difference *difference,
                     enum rd_record_change record_change);

/* These three are for a worker. If one of the first two fails, the old set is still in force. */
int rd_journal_begin(const struct rd_journal *journal, struct rd_error *error);
int rd_journal_commit(const struct rd_journal *journal, struct rd_error *error);
int rd_journal_undo_commit(const struct rd_journal *journal, struct rd_error *error);

void rd_journal_clear(struct rd_journal *journal);

/* At start, once the sets' records and files are read, and before any object is restored. */
void rd_journals_recover(void);
