/* SPDX-License-Identifier: MIT */
/*
 * Discarded objects: stored objects that an apply would have destroyed or undone, had a crash not
 * cut it short. One comes back without its name, only to be destroyed in the usual way, and is no
 * loss if it does not. That may have to wait for its device, so their numbers are kept in the state
 * directory.
 */
#pragma once

#include "daemon/core/object.h"

/* At start, in this order, before any object is restored. */
void rd_discards_load(void);
void rd_discard(uint64_t number);
/* Discards the stored objects of the daemon's user with one of the names and a higher number. */
void rd_discard_named(char *const *names, size_t count, uint64_t after);
void rd_discards_save(void);

/* After those, any thread may call this. */
bool rd_is_discarded(uint64_t number);

/* On the loop: queues a restored object for destruction, if it is discarded. */
void rd_discard_note_restored(struct rd_object *object);

/* On the loop: takes the newest from that queue, with a reference; or NULL. */
struct rd_object *rd_discard_take_restored(void);
