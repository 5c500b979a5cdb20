/* SPDX-License-Identifier: MIT */
/*
 * Discarded objects: stored ones that a crash has left on the losing side of an apply.
 *
 * One comes back without its name, only to be destroyed in the usual way, and is no loss if it does
 * not. That may take until its device returns, so their numbers are kept in the state directory.
 */
#pragma once

#include "daemon/core/object.h"

/* At start, in this order, before any object is restored. */
void rd_discards_load(void);
void rd_discard(uint64_t number);
/* Those of the daemon's user that have one of the names, and a number above `after`. */
void rd_discard_named(char *const *names, size_t count, uint64_t after);
void rd_discards_save(void);

/* From then on, for any thread. */
bool rd_is_discarded(uint64_t number);

/* On the loop: takes note of an object that is back, if it is discarded. */
void rd_discard_note_restored(struct rd_object *object);

/* On the loop: the newest of those, with a reference, or NULL. */
struct rd_object *rd_discard_take_restored(void);
