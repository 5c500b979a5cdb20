/* SPDX-License-Identifier: MIT */
/* The one event loop. Everything here is for the loop's thread only. */
#pragma once

#include <event2/event.h>
#include <stdint.h>

struct event_base *rd_loop(void);

/* Free these with event_free(). They abort when memory runs out, as GLib does. */

/* An event that is not added yet. With fd -1 and no flags it serves as a timer. */
struct event *rd_event_new(int fd, short flags, event_callback_fn callback, void *data);

/* Makes `fd` non-blocking and calls back whenever it is readable. NULL if it cannot be polled. */
struct event *rd_watch_readable(int fd, event_callback_fn callback, void *data);

/* With 0 ms, the timer fires after the other events that are ready now. */
void rd_timer_start(struct event *timer, uint64_t ms);
