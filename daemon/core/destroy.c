/* SPDX-License-Identifier: MIT */
/* KIND.destroy, with its cascade, and the same for sweeps. */
#include "daemon/core/action.h"

#include "daemon/core/memory.h"
#include "daemon/device/device.h"
#include "daemon/log.h"

#define MOST_USERS_LISTED 1000
#define MOST_USERS_NAMED 5

int rd_action_dispose(struct rd_action *action)
{
    struct rd_call *call = &action->call;
    struct rd_object *object = call->object;
    const struct rd_kind *kind = object->kind;

    if (kind->has_events)
        pthread_mutex_lock(&call->context->event_lock);

    int r = kind->destroy(call);

    /* libibverbs takes EIO for a device that has gone: it frees its object and reports success. */
    if (r == 0 && errno == EIO && call->device && !call->context->is_lost)
        rd_log(LOG_WARNING, "%s answered with EIO, and may keep %s until its context is closed.",
               call->device->name, object->id);
    if (kind->has_events)
        pthread_mutex_unlock(&call->context->event_lock);
    /* With its device gone, there is nothing that the object could be kept for. */
    if (r < 0 && !call->context->is_lost)
        return r;
    rd_error_clear(call->error);
    rd_object_release(object);
    return 0;
}

static bool only_releases(const struct rd_txn *txn)
{
    return txn->order.purpose == RD_TO_RELEASE_LOST;
}

static void prepare(struct rd_action *action)
{
    rd_object_set_attached(action->call.object, false);
}

static void commit(struct rd_action *action)
{
    struct rd_object *object = action->call.object;

    if (!only_releases(action->txn))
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

static bool keeps_busy(const struct rd_txn *txn, const struct rd_edge *edge)
{
    const struct rd_object *user = edge->user;

    /* What another transaction plans in another context may yet come to nothing. */
    if (user->context->holder != txn)
        return !only_releases(txn);
    if (only_releases(txn) && (user->is_released || user->context != edge->used->context))
        return false;
    return !edge->is_dropped && !user->is_doomed;
}

static void name_users(GString *text, const GPtrArray *ids, size_t total)
{
    size_t named = MIN(ids->len, MOST_USERS_NAMED);

    for (size_t i = 0; i < named; i++)
        g_string_append_printf(text, "%s%s", i ? ", " : "", (char *)ids->pdata[i]);
    if (total > named)
        g_string_append_printf(text, "%s%zu %s", named ? " and " : "", total - named,
                               named ? "more" : "of another user's objects");
}

static int refuse_if_busy(struct rd_txn *txn, const struct rd_object *object)
{
    g_autoptr(GHashTable) users = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) ids = g_ptr_array_new();

    for (const GList *link = object->users.head; link; link = link->next) {
        const struct rd_edge *edge = link->data;

        if (keeps_busy(txn, edge) && g_hash_table_add(users, edge->user) &&
            ids->len < MOST_USERS_LISTED && rd_object_is_visible(edge->user, txn->order.session))
            g_ptr_array_add(ids, g_strdup(edge->user->id));
    }
    if (g_hash_table_size(users) == 0)
        return 0;

    g_autoptr(GString) names = g_string_new(NULL);
    struct rd_error_data *data = &txn->error.data;

    name_users(names, ids, g_hash_table_size(users));
    rd_fail(&txn->error, EBUSY, "%s is in use by %s.", object->id, names->str);
    data->has_users = true;
    data->users.items = (char **)g_ptr_array_steal(ids, &data->users.count);
    return rd_error_hint(&txn->error, "Destroy those first, or ask for a cascade.");
}

static int plan_users(struct rd_txn *txn, const struct rd_object *object)
{
    const struct rd_session *session = txn->order.session;
    int r = 0;

    for (const GList *link = object->users.tail; link && r == 0; link = link->prev) {
        const struct rd_edge *edge = link->data;

        if (!only_releases(txn))
            r = rd_plan_take_turn(txn, edge->user->context);
        if (r != 0 || !keeps_busy(txn, edge))
            continue;
        if (session && !rd_session_sees(session, edge->user->owner))
            return rd_fail(&txn->error, EBUSY, "%s is in use by another user's object.",
                           object->id);
        r = rd_plan_destroy(txn, edge->user, true);
    }
    return r;
}

int rd_plan_destroy(struct rd_txn *txn, struct rd_object *object, bool cascade)
{
    int r = 0;

    if (!g_queue_is_empty(&object->users))
        r = cascade ? plan_users(txn, object) : refuse_if_busy(txn, object);
    if (r != 0)
        return r;

    const struct rd_method *method = rd_kind_layout(object->kind)->destroy_method;
    struct rd_action *action = rd_plan_action(txn, &destruction_type, method, object);

    object->is_doomed = true;
    action->needs_device = !object->is_released;
    action->call.extra_ms = rd_pinning_time_ms(rd_object_cost(object).pinned_bytes);
    action->call.reply_bytes = 0;
    return rd_plan_check(action, NULL);
}
