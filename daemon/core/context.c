/* SPDX-License-Identifier: MIT */
/* Contexts, turns and tasks. */
#include "daemon/core/context.h"

#include "daemon/base/log.h"
#include "daemon/core/object.h"
#include "daemon/device/device.h"

struct rd_context *rd_context_new(struct rd_device *device)
{
    struct rd_context *context = g_rc_box_new0(struct rd_context);

    pthread_mutex_init(&context->event_lock, NULL);
    if (!device)
        return context;
    context->device = rd_device_ref(device);
    context->device_link.data = context;
    g_queue_push_tail_link(&device->contexts, &context->device_link);
    return context;
}

struct rd_context *rd_context_ref(struct rd_context *context)
{
    return g_rc_box_acquire(context);
}

static void clear(void *data)
{
    struct rd_context *context = data;

    pthread_mutex_destroy(&context->event_lock);
    g_clear_pointer(&context->within, rd_context_unref);
    if (!context->device)
        return;
    g_queue_unlink(&context->device->contexts, &context->device_link);
    rd_device_unref(context->device);
}

void rd_context_unref(struct rd_context *context)
{
    g_rc_box_release_full(context, clear);
}

bool rd_context_take(struct rd_context *context, const void *holder)
{
    if (context->holder)
        return false;
    context->holder = holder;
    rd_context_ref(context);
    return true;
}

static void wake(GList *link)
{
    struct rd_waiter *waiter = link->data;

    waiter->wake(waiter);
}

void rd_context_give_up(struct rd_context *context)
{
    GList *link = g_queue_pop_head_link(&context->waiters);
    struct rd_waiter *next = link ? link->data : NULL;

    context->is_hung = false;
    context->holder = next ? next->holder : NULL;
    if (!next)
        return rd_context_unref(context);
    /* The turn is never free in between, so no newcomer can take it. */
    context->round = next->round;
    next->wake(next);
}

static const struct rd_waiter *waiter_at(const GList *link)
{
    return link->data;
}

void rd_context_wait(struct rd_context *context, struct rd_waiter *waiter)
{
    GList *own = context->waiters.tail, *before = own;

    while (own && waiter_at(own)->user != waiter->user)
        own = own->prev;
    waiter->round = (own ? waiter_at(own)->round : context->round) + 1;
    while (before && waiter_at(before)->round > waiter->round)
        before = before->prev;
    waiter->link = (GList){.data = waiter};
    g_queue_insert_after_link(&context->waiters, before, &waiter->link);
}

void rd_context_report_hang(const struct rd_context *context, const char *during)
{
    if (context->device)
        rd_device_report_hang(context->device, during);
    else
        rd_log(LOG_ERR, "The deadline has passed for %s.", during);
}

void rd_context_hang(struct rd_context *context)
{
    GQueue waiters = context->waiters;

    context->is_hung = true;
    g_queue_init(&context->waiters);
    for (GList *link; (link = g_queue_pop_head_link(&waiters));) {
        if (((struct rd_waiter *)link->data)->is_patient)
            g_queue_push_tail_link(&context->waiters, link);
        else
            wake(link);
    }
}

static void run_task(struct rd_job *job)
{
    struct rd_task *task = RD_CONTAINER(job, struct rd_task, job);

    task->run(task);
}

static void finish_task(struct rd_job *job)
{
    struct rd_task *task = RD_CONTAINER(job, struct rd_task, job);
    struct rd_context *context = task->context;

    task->done(task);
    rd_context_give_up(context);
}

static void report_task(struct rd_job *job)
{
    struct rd_task *task = RD_CONTAINER(job, struct rd_task, job);

    rd_context_report_hang(task->context, task->purpose);
    rd_context_hang(task->context);
}

/* Work in a user's context is done in that user's time. */
static struct rd_user *user_of(const struct rd_context *context)
{
    return context->object ? context->object->owner : NULL;
}

static void begin_task(struct rd_waiter *waiter)
{
    struct rd_task *task = RD_CONTAINER(waiter, struct rd_task, waiter);

    if (task->prepare)
        task->prepare(task);
    task->job = (struct rd_job){.run = run_task,
                                .done = finish_task,
                                .overdue = report_task,
                                .user = user_of(task->context)};
    rd_job_start(&task->job);
}

void rd_task_start(struct rd_task *task, struct rd_context *context)
{
    task->context = context;
    task->waiter = (struct rd_waiter){.wake = begin_task, .holder = task, .is_patient = true};
    if (rd_context_take(context, task))
        begin_task(&task->waiter);
    else
        rd_context_wait(context, &task->waiter);
}
