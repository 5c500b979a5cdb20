/* SPDX-License-Identifier: MIT */
/* Objects that a set has replaced or dropped, and that are still there. */
#include "daemon/declared/pending_destroy.h"

#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/core/registry.h"
#include "daemon/core/txn.h"
#include "daemon/declared/records.h"
#include "daemon/mlx5/region/importable.h"

#include <json.h>

#define RETRY_MS 1000

static GQueue pending;   /* each with a reference; users mostly come before what they use */
static GQueue unclaimed; /* each with a reference: back from the last run, and in no set yet */
static struct event *timer;

struct disposal {
    struct rd_step step;
    struct rd_session *session;
    void (*finished)(void);
};

void rd_pending_destroy_add(struct rd_object *object)
{
    if (object->phase != RD_LIVE)
        return;
    rd_object_rename(object, NULL);
    object->was_declared = false;
    g_queue_push_head(&pending, rd_object_ref(object));
}

bool rd_is_disposable(const struct rd_object *object)
{
    return object->was_declared && rd_is_region_object(object) &&
           !rd_importable_holds_bytes(object);
}

/* Keeps a restored object or queues it for destruction. False if it is too early to tell. */
static bool decide_on(struct rd_object *object)
{
    if (object->phase != RD_LIVE || !rd_is_disposable(object))
        return true;
    if (object->name && rd_name_is_expected(object->name, NULL))
        return rd_set_declaring(object->name, NULL) != NULL;
    rd_log(LOG_WARNING, "%s (%s) is to be destroyed, because no set declares it any more.",
           object->id, object->first_name ? object->first_name : "without a name");
    rd_pending_destroy_add(object);
    return true;
}

void rd_pending_destroy_add_forgotten(void)
{
    guint before = pending.length;

    for (struct rd_object *object; (object = rd_region_objects_take_declared());)
        g_queue_push_tail(&unclaimed, object);
    if (unclaimed.length == 0 || !rd_sets_are_all_known() || !rd_records_were_listed())
        return;
    for (guint count = unclaimed.length; count > 0; count--) {
        struct rd_object *object = g_queue_pop_head(&unclaimed);

        if (decide_on(object))
            rd_object_unref(object);
        else
            g_queue_push_tail(&unclaimed, object);
    }
    if (pending.length > before)
        rd_pending_destroy_collect();
}

/* After a failure the object stays queued. */
static void on_answer(void *data G_GNUC_UNUSED, const struct rd_txn_outcome *outcome)
{
    /* The objects that it used may be unused now. */
    if (!outcome->error && timer)
        event_active(timer, EV_TIMEOUT, 0);
}

static void on_finish(void *data)
{
    g_autofree struct disposal *disposal = data;

    json_object_put(disposal->step.params);
    rd_session_close(disposal->session);
    if (disposal->finished)
        disposal->finished();
}

void rd_destroy_as_daemon(const struct rd_object *object, bool force,
                          void (*answered)(void *data, const struct rd_txn_outcome *outcome),
                          void (*finished)(void))
{
    struct disposal *disposal = g_new0(struct disposal, 1);

    disposal->finished = finished;

    disposal->session = rd_session_new(rd_declaring_user(), RD_ADMIN, 0);
    disposal->step.method = rd_kind_layout(object->kind)->destroy_method;
    disposal->step.params = json_object_new_object();
    json_object_object_add(disposal->step.params, "id", json_object_new_string(object->id));
    json_object_object_add(disposal->step.params, "cascade", json_object_new_boolean(force));
    if (force && object->kind->check_unused)
        json_object_object_add(disposal->step.params, "force", json_object_new_boolean(true));
    rd_txn_start(&(struct rd_txn_order){
        .session = disposal->session,
        .steps = &disposal->step,
        .step_count = 1,
        .answered = answered,
        .finished = on_finish,
        .data = disposal,
    });
}

/* A released object needs no device, so if its lock is free it is destroyed at once. */
static bool can_go_now(const struct rd_object *object)
{
    const struct rd_lock *lock = object->lock;

    return object->phase == RD_LIVE && (!rd_object_is_lost(object) || object->is_released) &&
           !object->users.head && !lock->holder && !(lock->outer && lock->outer->holder);
}

static bool collect_once(void)
{
    guint count = pending.length;

    for (guint i = 0; i < count; i++) {
        struct rd_object *object = g_queue_pop_head(&pending);

        if (can_go_now(object))
            rd_destroy_as_daemon(object, false, on_answer, NULL);
        if (object->phase == RD_GONE)
            rd_object_unref(object);
        else
            g_queue_push_tail(&pending, object);
    }
    return pending.length < count;
}

static void on_timer(int fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
    rd_pending_destroy_collect();
}

void rd_pending_destroy_collect(void)
{
    while (collect_once())
        continue;
    if (!timer)
        timer = rd_event_new(-1, 0, on_timer, NULL);
    if (pending.length > 0)
        rd_timer_start(timer, RETRY_MS);
}

void rd_pending_destroy_stop(void)
{
    g_clear_pointer(&timer, event_free);
    g_queue_clear_full(&pending, (GDestroyNotify)rd_object_unref);
    g_queue_clear_full(&unclaimed, (GDestroyNotify)rd_object_unref);
}
