/* SPDX-License-Identifier: MIT */
/* Teardown: destroying objects unasked, after a connection closes or a device goes. */
#pragma once

#include "daemon/core/txn.h"

/* Destroys the session's objects. One that the device will not destroy persists from then on. */
void rd_teardown_session(struct rd_session *session);

/* Destroys an object that its owner has no right to any more, and all that depends on it. */
void rd_teardown_evicted(struct rd_object *object);

/* Closes a default context that no object and no session needs. */
void rd_teardown_if_idle(struct rd_context *context);

/* Marks the context's objects lost and frees what they hold, so that the device can leave. */
void rd_teardown_lost(struct rd_context *context);

/* Whether the object must still go. Its state may have changed during the wait for the lock. */
bool rd_teardown_still_applies(enum rd_purpose purpose, const struct rd_object *object);

size_t rd_teardowns_under_way(void);
