/* SPDX-License-Identifier: MIT */
/*
 * What is stored of the objects in a region's context: one record each.
 *
 * A record is written after its object is made and removed after it is destroyed, so adoption must
 * check that the object is there. It counts only while its context is in the descriptor store.
 */
#pragma once

#include "daemon/region/region_object.h"

/* With the region's lock, on a worker. */
int rd_region_object_store(const struct rd_registration *home, const struct rd_region_object *kept,
                           const void *params, struct rd_error *error);
void rd_region_object_unstore(const struct rd_registration *home, uint64_t number);
void rd_region_objects_unstore_all(const struct rd_registration *home);

/* Removes the record of an object that was not found, and reports the loss. */
void rd_region_object_note_gone(const struct rd_registration *home,
                                const struct rd_region_object *kept);

/* On a worker: for a region that was not restored, and is given up. */
void rd_region_objects_unstore_region(uint64_t number);

/* With the lock, on the loop: reports an object that could not be adopted as held. */
void rd_region_object_hold(const struct rd_registration *home, const struct rd_region_object *kept);

/*
 * In the `check` of each kind that can be a region object: ESTALE if one that is not restored has,
 * or may have, the new object's name.
 */
int rd_region_object_check_name(struct rd_call *call);

/* With the lock, on the loop, before an import: adds the stored objects as planned and missing. */
void rd_region_objects_plan(struct rd_registration *home);

/* At start, once the regions are back: reports what lay in contexts that have gone. */
void rd_region_objects_drop_stale(void);
