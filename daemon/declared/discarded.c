/* SPDX-License-Identifier: MIT */
/* Destroying discarded objects, one after another. */
#include "daemon/declared/discarded.h"

#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/core/txn.h"
#include "daemon/declared/pending_destroy.h"
#include "daemon/declared/queue.h"
#include "daemon/recovery/discard.h"

static struct rd_object *current; /* with a reference */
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

/* Continues from a timer, since transactions that end at once would otherwise recurse. */
static void on_finish(void)
{
    rd_timer_start(timer, 0);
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
    rd_destroy_as_daemon(current, true, on_answer, on_finish);
    return true;
}

void rd_discarded_stop(void)
{
    is_stopped = true;
}
