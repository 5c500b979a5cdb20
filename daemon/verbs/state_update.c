/* SPDX-License-Identifier: MIT */
/* Tasks that bring an object's state up to date. */
#include "daemon/verbs/state_update.h"

#include "daemon/base/thread.h"

struct update {
    struct rd_task task;
    struct rd_object *object;
    rd_update_fn function;
};

/* The queued updates, to merge repeats: a full CQ raises an event for each lost completion. */
static GHashTable *waiting;

static guint hash(const void *update)
{
    return g_direct_hash(((const struct update *)update)->object);
}

static gboolean is_same(const void *first, const void *second)
{
    const struct update *a = first, *b = second;

    return a->object == b->object && a->function == b->function;
}

static void stop_waiting(struct rd_task *task)
{
    g_hash_table_remove(waiting, task);
}

static void run(struct rd_task *task)
{
    const struct update *update = (struct update *)task;

    /* It may have been destroyed meanwhile. */
    if (update->object->hw && !task->context->is_lost)
        update->function(update->object);
}

static void show(struct rd_task *task)
{
    g_autofree struct update *update = (struct update *)task;

    if (update->object->phase == RD_LIVE)
        rd_object_show(update->object);
    rd_object_unref(update->object);
}

void rd_state_update_queue(struct rd_object *object, rd_update_fn function)
{
    rd_assert_on_loop();
    struct update wanted = {
        .task = {"reading a queue's state", .prepare = stop_waiting, .run = run, .done = show},
        .object = object,
        .function = function,
    };

    if (!waiting)
        waiting = g_hash_table_new(hash, is_same);
    if (g_hash_table_contains(waiting, &wanted))
        return;

    struct update *update = g_memdup2(&wanted, sizeof(wanted));

    rd_object_ref(object);
    g_hash_table_add(waiting, update);
    rd_task_start(&update->task, object->lock);
}
