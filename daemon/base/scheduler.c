/* SPDX-License-Identifier: MIT */
/* Sharing the loop's time among users. */
#include "daemon/base/scheduler.h"

#include "daemon/base/loop.h"
#include "daemon/base/thread.h"
#include "daemon/base/user.h"

#define SLICE_US 500

/* The clock also runs while the kernel keeps the loop from its core, which is no user's doing. */
#define MAX_COUNTED_US 2000

static GQueue waiting; /* rd_user, by the time used */
static int64_t least_used_us;

static struct rd_user *current;
static int64_t slice_end;

static struct event *runner;
static bool is_runner_due;

static void insert_waiting(struct rd_user *user)
{
    GList *before = waiting.tail;

    while (before && ((struct rd_user *)before->data)->time.used_us > user->time.used_us)
        before = before->prev;
    user->time.link = (GList){.data = user};
    g_queue_insert_after_link(&waiting, before, &user->time.link);
}

static void run_slice(struct rd_time_share *share)
{
    int64_t start = g_get_monotonic_time(), now = start;

    slice_end = start + SLICE_US;
    while (now < slice_end && share->work.head) {
        struct rd_work *work = g_steal_pointer(&g_queue_pop_head_link(&share->work)->data);

        work->run(work);
        now = g_get_monotonic_time();
    }
    share->used_us += MIN(now - start, MAX_COUNTED_US);
}

/* Runs one slice in each iteration of the loop, so that new requests are read in between. */
static void on_runner(int fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
    struct rd_user *user = current = g_queue_pop_head_link(&waiting)->data;

    least_used_us = user->time.used_us;
    run_slice(&user->time);
    current = NULL;
    user->time.link.data = NULL;
    if (user->time.work.head)
        insert_waiting(user);
    is_runner_due = waiting.head != NULL;
    if (is_runner_due)
        rd_timer_start(runner, 0);
}

static void wake(struct rd_user *user)
{
    if (user->time.link.data)
        return;
    /* A user who was idle goes to the front, but gets no credit for the idle time. */
    user->time.used_us = MAX(user->time.used_us, least_used_us);
    insert_waiting(user);
    if (!runner)
        runner = rd_event_new(-1, 0, on_runner, NULL);
    if (!is_runner_due)
        event_active(runner, EV_TIMEOUT, 0);
    is_runner_due = true;
}

static void enqueue(struct rd_work *work, void (*push)(GQueue *queue, GList *link))
{
    if (work->link.data)
        return;
    work->link = (GList){.data = work};
    push(&work->user->time.work, &work->link);
    wake(work->user);
}

void rd_work_queue(struct rd_work *work)
{
    rd_assert_on_loop();
    enqueue(work, g_queue_push_tail_link);
}

void rd_work_queue_first(struct rd_work *work)
{
    rd_assert_on_loop();
    enqueue(work, g_queue_push_head_link);
}

void rd_work_cancel(struct rd_work *work)
{
    if (g_steal_pointer(&work->link.data))
        g_queue_unlink(&work->user->time.work, &work->link);
}

bool rd_slice_is_over(void)
{
    return !current || g_get_monotonic_time() >= slice_end;
}

struct rd_user *rd_slice_user(void)
{
    return current;
}
