/* SPDX-License-Identifier: MIT */
/*
 * The folder "unkept": the records of objects that the descriptor store does not hold. Any that is
 * there at start has gone, and is reported as a loss unless the host has rebooted.
 */
#pragma once

#include <stdbool.h>

/* The name in that folder for the record of a region or a region object. The caller frees it. */
char *rd_unkept_name(const char *record);

/* At start, before objects are restored: reports what is there. */
void rd_unkept_load(void);

/* After rd_unkept_load(): whether it is certain that the last run was in an earlier boot. */
bool rd_host_has_rebooted(void);

/* At start, once objects are restored: records the boot id, and ends that period. */
void rd_unkept_note_boot(void);

/* On the loop: moves the record of an object that has gone into the folder, and reports it. */
void rd_unkept_add(const char *record);

/* The same for a job's `run`. */
void rd_unkept_add_from_job(const char *record);
