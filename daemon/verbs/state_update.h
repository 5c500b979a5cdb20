/* SPDX-License-Identifier: MIT */
/*
 * Recording a change that the device has made to an object by itself.
 *
 * The loop gets the event, but `state` belongs to whoever holds the context's lock. So a kind's
 * on_event hook writes what the event says into `shown_state`, where lists see it at once, and
 * queues an update of `state`, which then replaces that.
 */
#pragma once

#include "daemon/core/kind.h"

/* Runs on a worker with the object's lock, and only if its `hw` exists. */
typedef void (*rd_update_fn)(struct rd_object *object);

/* On the loop. Does nothing if the same update of the same object is already queued. */
void rd_state_update_queue(struct rd_object *object, rd_update_fn function);
