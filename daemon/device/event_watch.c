/* SPDX-License-Identifier: MIT */
/* Watching an event descriptor under its context's event lock. */
#include "daemon/device/event_watch.h"

#include "daemon/base/loop.h"

#define EVENTS_PER_ITERATION 64
#define EVENTS_TO_CATCH_UP 4096
#define RETRY_MS 5

struct rd_event_watch {
    struct rd_context *context;
    rd_event_reader read_one; /* NULL once it has ended */
    void *data;
    struct event *readable, *retry;
};

static void clear(void *data)
{
    struct rd_event_watch *watch = data;

    event_free(watch->readable);
    event_free(watch->retry);
    rd_context_unref(watch->context);
}

static void end(struct rd_event_watch *watch)
{
    watch->read_one = NULL;
    event_del(watch->readable);
    event_del(watch->retry);
}

/* False if the event lock is taken. */
static bool read_events(struct rd_event_watch *watch, size_t most, bool stops_at_mark)
{
    if (pthread_mutex_trylock(&watch->context->event_lock) != 0)
        return false;
    (void)g_rc_box_acquire(watch);
    for (size_t i = 0; i < most && watch->read_one; i++) {
        enum rd_event_read outcome = watch->read_one(watch->context, watch->data);

        if (outcome == RD_READ_BROKEN)
            end(watch);
        if (outcome == RD_READ_NOTHING || (outcome == RD_READ_MARK && stops_at_mark))
            break;
    }
    pthread_mutex_unlock(&watch->context->event_lock);
    g_rc_box_release_full(watch, clear);
    return true;
}

static void on_readable(int fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *data)
{
    struct rd_event_watch *watch = data;

    if (read_events(watch, EVENTS_PER_ITERATION, false))
        return;
    event_del(watch->readable);
    rd_timer_start(watch->retry, RETRY_MS);
}

static void on_retry(int fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *data)
{
    event_add(((struct rd_event_watch *)data)->readable, NULL);
}

void rd_event_watch_catch_up(struct rd_event_watch *watch)
{
    read_events(watch, EVENTS_TO_CATCH_UP, true);
}

struct rd_event_watch *rd_event_watch_new(struct rd_context *context, int fd,
                                          rd_event_reader read_one, void *data)
{
    struct rd_event_watch *watch = g_rc_box_new0(struct rd_event_watch);

    watch->context = rd_context_ref(context);
    watch->read_one = read_one;
    watch->data = data;
    watch->readable = rd_event_new(fd, EV_READ | EV_PERSIST, on_readable, watch);
    watch->retry = rd_event_new(-1, 0, on_retry, watch);
    evutil_make_socket_nonblocking(fd);
    event_add(watch->readable, NULL);
    return watch;
}

void rd_event_watch_free(struct rd_event_watch *watch)
{
    end(watch);
    g_rc_box_release_full(watch, clear);
}
