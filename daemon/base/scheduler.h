/* SPDX-License-Identifier: MIT */
/*
 * Sharing the loop's time among users.
 *
 * What the loop does for a user is queued as work, and runs in slices of that user's. The next
 * slice goes to whoever has had the least time, so many connections gain a user nothing. Work that
 * can take long asks whether its slice is over, and then queues itself again.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct rd_user;

/* Embed it. It is out of its queue when `run` is called, which may free it or queue it again. */
struct rd_work {
    void (*run)(struct rd_work *work);
    struct rd_user *user;
    GList link; /* `data` is set while it is queued */
};

/* A user's part of the scheduler's state. */
struct rd_time_share {
    GQueue work;
    int64_t used_us;
    GList link; /* `data` is set while it waits for a slice or has one */
};

/* Does not run it before returning. Work that is already queued keeps its place. */
void rd_work_queue(struct rd_work *work);

/* The same, ahead of the user's other work: for work that holds a lock or memory. */
void rd_work_queue_first(struct rd_work *work);

void rd_work_cancel(struct rd_work *work);

/* True outside any slice too. */
bool rd_slice_is_over(void);

/* Whose slice this is, or NULL. */
struct rd_user *rd_slice_user(void);
