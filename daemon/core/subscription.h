/* SPDX-License-Identifier: MIT */
/*
 * Subscriptions. Each is only a place in the event log, so a slow subscriber costs no memory and
 * holds up nobody.
 */
#pragma once

#include "daemon/core/event.h"

enum rd_relayed {
    RD_NO_EVENT,
    RD_EVENT_SKIPPED, /* the filter does not take it */
    RD_EVENT_WRITTEN,
};

/* Writes or skips the next event for a session that has a subscription. */
enum rd_relayed rd_subscription_next(struct rd_session *session, GString *out);

/* Does nothing if the session has none. */
void rd_subscription_end(struct rd_session *session);

/* Whether some subscription takes events of this type. */
bool rd_subscriptions_want(const struct rd_event_type *type);

/* The event log calls these. */
void rd_subscriptions_note_new(const struct rd_logged_event *event);
void rd_subscriptions_note_dropped(const struct rd_logged_event *event);
