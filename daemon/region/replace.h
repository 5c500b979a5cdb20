/* SPDX-License-Identifier: MIT */
/*
 * Replacing: a region takes another's name, and the other goes once nobody uses it.
 *
 * The name moves when the new region's record, which says whom it replaces, is written. The old
 * one's record follows, and after a crash between the two the next start finishes the move.
 */
#pragma once

#include "daemon/region/region.h"

/* These three need the locks of both regions: on the loop, on a worker, and on the loop again. */
int rd_replace_check(const struct rd_call *call, const struct rd_region *old);
int rd_replace(struct rd_region *region, struct rd_region *old, struct rd_error *error);
void rd_replace_conclude(struct rd_region *region, struct rd_region *old);

/* With the lock: the name to store, or NULL. During a move it changes before the object's. */
const char *rd_replace_stored_name(const struct rd_region *region);

/* At start, once all regions are restored. */
void rd_replacements_resume(void);

/* At start: sets the test for regions that a set declares, whose names may not move. */
void rd_replace_protect(bool (*test)(const struct rd_object *object));
