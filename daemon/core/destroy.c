/* SPDX-License-Identifier: MIT */
/* Destroying one object, or freeing what a lost one holds. */
#include "daemon/core/action.h"

#include "daemon/base/log.h"
#include "daemon/base/memory.h"
#include "daemon/base/thread.h"
#include "daemon/core/device.h"

int rd_action_dispose(struct rd_action *action)
{
    rd_assert_on_worker();
    struct rd_call *call = &action->call;
    struct rd_object *object = call->object;
    const struct rd_kind *kind = object->kind;

    if (kind->has_events)
        pthread_mutex_lock(&call->context->event_lock);

    int r = kind->destroy(call);

    /* libibverbs takes EIO for a device that has gone: it frees its object and reports success. */
    if (r == 0 && errno == EIO && call->device && !rd_object_is_lost(object))
        rd_log(LOG_WARNING, "%s answered with EIO, and may keep %s until its context is closed.",
               call->device->name, object->id);
    if (kind->has_events)
        pthread_mutex_unlock(&call->context->event_lock);
    /* A failure keeps the object, unless its device has gone. */
    if (r < 0 && !rd_object_is_lost(object))
        return r;
    rd_error_clear(call->error);
    rd_object_release(object);
    return 0;
}

static void prepare(struct rd_action *action)
{
    rd_object_set_attached(action->call.object, false);
}

static void commit(struct rd_action *action)
{
    struct rd_object *object = action->call.object;

    if (!rd_txn_only_releases(action->txn))
        return rd_object_remove(object);
    object->is_doomed = false;
    object->is_released = true;
    rd_object_set_cost(object, (struct rd_cost){0}, RD_ADMIN, NULL);
}

static void abort_destroy(struct rd_action *action)
{
    struct rd_object *object = action->call.object;

    object->is_doomed = false;
    if (object->phase != RD_LIVE || object->is_released)
        return;
    /* A destroy that failed half-way has recorded how far it came. */
    rd_object_show(object);
    rd_object_set_attached(object, true);
}

static const struct rd_action_type destruction_type = {
    .prepare = prepare,
    .run = rd_action_dispose,
    .commit = commit,
    .abort = abort_destroy,
};

int rd_plan_destroy_one(struct rd_txn *txn, struct rd_object *object)
{
    const struct rd_method *method = rd_kind_layout(object->kind)->destroy_method;
    struct rd_action *action = rd_plan_action(txn, &destruction_type, method, object);

    object->is_doomed = true;
    action->needs_device = !object->is_released;
    action->call.extra_ms = rd_pinning_time_ms(rd_object_cost(object).pinned_bytes);
    action->call.reply_bytes = RD_ID_BYTES;
    return rd_plan_check(action, NULL);
}
