/* SPDX-License-Identifier: MIT */
/*
 * What is stored of the objects in a region's context: one record each.
 *
 * A record is written after its object is made and removed after it is destroyed, so adoption must
 * check that the object is there. It counts only while its context is in the descriptor store.
 */
#pragma once

#include "daemon/region/resident.h"

/* With the region's turn, on a worker. */
int rd_resident_store(const struct rd_registration *home, const struct rd_resident *resident,
                      const void *params, struct rd_error *error);
void rd_resident_unstore(const struct rd_registration *home, uint64_t number);
void rd_residents_unstore_all(const struct rd_registration *home);

/* With the turn, on the loop, before an import: enters the stored ones as planned and missing. */
void rd_residents_plan(struct rd_registration *home);

/* At start, once the regions are back: removes the records of contexts that have gone. */
void rd_residents_drop_stale(void);
