/* SPDX-License-Identifier: MIT */
/*
 * Objects that a set has replaced or dropped and could not destroy then: lost ones, and those that
 * came back with a region. Each is destroyed as soon as nothing uses it.
 */
#pragma once

#include "daemon/core/txn.h"

/* Queues the object, and takes its name away. */
void rd_pending_destroy_add(struct rd_object *object);

/* Whether a set put it in a region's context, and it holds no bytes that would go with it. */
bool rd_is_disposable(const struct rd_object *object);

/* With no apply under way: queues the restored disposable objects that no set declares. */
void rd_pending_destroy_add_forgotten(void);

/* Destroys what it can now, and keeps trying the rest. */
void rd_pending_destroy_collect(void);

void rd_pending_destroy_stop(void);

/* Starts KIND.destroy as the daemon's user; with `force`, a cascade. `answered` gets the outcome.
 */
void rd_destroy_as_daemon(const struct rd_object *object, bool force,
                          void (*answered)(void *data, const struct rd_txn_outcome *outcome),
                          void (*finished)(void));
