/* SPDX-License-Identifier: MIT */
/*
 * The folder "unkept": the records of objects that the descriptor store does not hold. What a start
 * finds there has gone, and is reported as a loss; only a reboot excuses that.
 */
#pragma once

#include <stdbool.h>

/* The name in that folder for a region's or a resident's record. The caller frees it. */
char *rd_unkept_name(const char *record);

/* At start, before objects are restored: reports what is there. */
void rd_unkept_load(void);

/* Between those two: whether it is certain that the last run was in an earlier boot. */
bool rd_host_has_rebooted(void);

/* At start, once objects are restored: what goes from now on has gone in this boot. */
void rd_unkept_note_boot(void);

/* Moves the record of an object that has gone there, and reports it. For the loop. */
void rd_unkept_add(const char *record);

/* The same for a job's `run`. */
void rd_unkept_add_from_job(const char *record);
