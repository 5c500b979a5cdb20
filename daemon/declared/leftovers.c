/* SPDX-License-Identifier: MIT */
/* Lost objects that a set has replaced or dropped. */
#include "daemon/declared/leftovers.h"

#include "daemon/core/registry.h"
#include "daemon/core/txn.h"
#include "daemon/declared/declaration.h"
#include "daemon/loop.h"

#include <json.h>

#define RETRY_MS 1000

static GQueue leftovers; /* each with a reference; users mostly come before what they use */
static struct event *timer;

struct disposal {
    struct rd_step step;
    struct rd_session *session;
};

void rd_leftovers_add(struct rd_object *object)
{
    if (object->phase != RD_LIVE)
        return;
    rd_object_rename(object, NULL);
    g_queue_push_head(&leftovers, rd_object_ref(object));
}

/* If it fails, the object is still there the next time. */
static void on_answer(void *data G_GNUC_UNUSED, struct rd_txn *txn G_GNUC_UNUSED,
                      const struct rd_txn_outcome *outcome G_GNUC_UNUSED)
{
}

static void on_finish(void *data)
{
    g_autofree struct disposal *disposal = data;

    json_object_put(disposal->step.params);
    rd_session_close(disposal->session);
}

/* A released object needs no device, so with its context's turn free this is done at once. */
static void dispose_if_free(const struct rd_object *object)
{
    if (object->phase != RD_LIVE || !object->is_released || object->users.head ||
        object->context->holder)
        return;

    struct disposal *disposal = g_new0(struct disposal, 1);

    disposal->session = rd_session_new(rd_declaring_user(), RD_ADMIN, 0);
    disposal->step.method = rd_kind_layout(object->kind)->destroy_method;
    disposal->step.params = json_object_new_object();
    json_object_object_add(disposal->step.params, "id", json_object_new_string(object->id));
    rd_txn_start(&(struct rd_txn_order){
        .session = disposal->session,
        .steps = &disposal->step,
        .step_count = 1,
        .answered = on_answer,
        .finished = on_finish,
        .data = disposal,
    });
}

static bool collect_once(void)
{
    guint count = leftovers.length;

    for (guint i = 0; i < count; i++) {
        struct rd_object *object = g_queue_pop_head(&leftovers);

        dispose_if_free(object);
        if (object->phase == RD_GONE)
            rd_object_unref(object);
        else
            g_queue_push_tail(&leftovers, object);
    }
    return leftovers.length < count;
}

static void on_timer(int fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
    rd_leftovers_collect();
}

void rd_leftovers_collect(void)
{
    while (collect_once())
        continue;
    if (!timer)
        timer = rd_event_new(-1, 0, on_timer, NULL);
    if (leftovers.length > 0)
        rd_timer_start(timer, RETRY_MS);
}

void rd_leftovers_stop(void)
{
    g_clear_pointer(&timer, event_free);
    while (leftovers.length > 0)
        rd_object_unref(g_queue_pop_head(&leftovers));
}
