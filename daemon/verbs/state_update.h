/* SPDX-License-Identifier: MIT */
/*
 * Recording a change that the device has made to an object by itself.
 *
 * The loop hears of it, but `state` belongs to whoever holds the context's turn. So a kind's
 * on_event hook writes what the event says into `shown_state`, where lists see it at once, and
 * queues an update of `state`, which then replaces that.
 */
#pragma once

#include "daemon/core/kind.h"

/* On a worker, holding the turn of an object whose `hw` exists. */
typedef void (*rd_update_fn)(struct rd_object *object);

/* On the loop. While the same update of the same object waits for the turn, this adds nothing. */
void rd_state_update_queue(struct rd_object *object, rd_update_fn function);
