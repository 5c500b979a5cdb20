/* SPDX-License-Identifier: MIT */
/* Watching a descriptor whose events point to library objects that a worker may be destroying. */
#pragma once

#include "daemon/core/kind.h"

enum rd_event_read {
    RD_READ_ONE,
    RD_READ_MARK, /* a port or device event, at which catching up stops */
    RD_READ_NOTHING,
    RD_READ_BROKEN, /* the watch ends */
};

/* Reads, acknowledges and relays one event, under the context's event lock. It may free the watch.
 */
typedef enum rd_event_read (*rd_event_reader)(struct rd_context *context, void *data);

/* Makes `fd` non-blocking. Free the watch before closing it. */
struct rd_event_watch *rd_event_watch_new(struct rd_context *context, int fd,
                                          rd_event_reader read_one, void *data);
void rd_event_watch_free(struct rd_event_watch *watch);

/* Reads the pending events up to the next RD_READ_MARK, unless the event lock is taken. */
void rd_event_watch_catch_up(struct rd_event_watch *watch);

/* The `extra` and the `detach` function of a kind whose objects each have one such descriptor. */
struct rd_channel {
    struct rd_event_watch *watch;
};

static inline void rd_channel_detach(struct rd_object *object)
{
    rd_event_watch_free(RD_EXTRA_OF(object, rd_channel)->watch);
}
