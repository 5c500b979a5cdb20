/* SPDX-License-Identifier: MIT */
/* Destroying discarded objects, one after another. */
#include "daemon/declared/discarded.h"

#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/core/txn.h"
#include "daemon/declared/pending_destroy.h"
#include "daemon/declared/queue.h"
#include "daemon/recovery/discard.h"

#include <json.h>

static struct rd_object *current; /* with a reference */
static struct rd_step step;
static struct rd_session *session;
static struct event *timer;
static bool is_stopped;

static void on_answer(void *data G_GNUC_UNUSED, const struct rd_txn_outcome *outcome)
{
    if (!outcome->error)
        return rd_log(LOG_NOTICE, "%s is destroyed, as left by an apply that was cut short.",
                      current->id);
    rd_log(LOG_ERR, "%s was left by an apply that was cut short, and stays for now: %s",
           current->id, outcome->error->message);
    if (!is_stopped)
        rd_pending_destroy_add(current);
}

/* Not at once, or the transactions that end on the spot would recurse. */
static void on_finish(void *data G_GNUC_UNUSED)
{
    g_clear_pointer(&step.params, json_object_put);
    g_clear_pointer(&session, rd_session_close);
    rd_timer_start(timer, 0);
}

static void destroy_current(void)
{
    session = rd_session_new(rd_declaring_user(), RD_ADMIN, 0);
    step.method = rd_kind_layout(current->kind)->destroy_method;
    step.params = json_object_new_object();
    json_object_object_add(step.params, "id", json_object_new_string(current->id));
    json_object_object_add(step.params, "cascade", json_object_new_boolean(true));
    if (current->kind->check_unused)
        json_object_object_add(step.params, "force", json_object_new_boolean(true));
    rd_txn_start(&(struct rd_txn_order){
        .session = session,
        .steps = &step,
        .step_count = 1,
        .answered = on_answer,
        .finished = on_finish,
    });
}

static void on_timer(int fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
    g_clear_pointer(&current, rd_object_unref);
    if (is_stopped || rd_discarded_destroy())
        return;
    rd_pending_destroy_collect();
    rd_queue_unsettled();
}

bool rd_discarded_destroy(void)
{
    if (current)
        return true;
    while ((current = rd_discard_take_restored()) && current->phase != RD_LIVE)
        rd_object_unref(current);
    if (!current)
        return false;
    if (!timer)
        timer = rd_event_new(-1, 0, on_timer, NULL);
    destroy_current();
    return true;
}

void rd_discarded_stop(void)
{
    is_stopped = true;
}
