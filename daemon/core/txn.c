/* SPDX-License-Identifier: MIT */
/* The life of a transaction: plan, wait and plan again, conclude, answer. */
#include "daemon/core/action.h"

#include "daemon/core/listing.h"
#include "daemon/core/sweep.h"
#include "daemon/loop.h"
#include "protocol/encode.h"
#include "protocol/value.h"
#include "protocol/writer.h"

/* Steps planned before the loop's other work gets a turn. */
#define STEPS_PER_TURN 128

/* The last one to end, with its empty arrays, which spares each request their allocation. */
static struct rd_txn *spare;

static void free_charge(void *charge)
{
    rd_charge_release(charge);
    g_free(charge);
}

static void free_action(void *data)
{
    struct rd_action *action = data;
    const struct rd_method *method = action->call.method;

    rd_value_free(rd_method_params(method), action->decoded);
    if (action->call.result)
        rd_value_free(method->result(), action->call.result);
    if (action->call.object)
        rd_object_unref(action->call.object);
    g_free(action->call.saved);
    g_slist_free_full(action->call.reserved, free_charge);
    g_slist_free(action->added_edges);
    g_slist_free(action->dropped_edges);
    g_free(action);
}

static void abort_from(struct rd_txn *txn, size_t first)
{
    for (size_t i = txn->actions->len; i-- > first;) {
        struct rd_action *action = rd_txn_action(txn, i);

        if (action->type->abort)
            action->type->abort(action);
    }
}

static void give_up_turns(struct rd_txn *txn)
{
    for (guint i = 0; i < txn->turns->len; i++) {
        struct rd_context *context = txn->turns->pdata[i];

        rd_sweep_if_idle(context);
        rd_context_give_up(context);
    }
    g_ptr_array_set_size(txn->turns, 0);
}

void rd_txn_answer(struct rd_txn *txn, const struct rd_txn_outcome *outcome)
{
    if (txn->is_answered)
        return;
    txn->is_answered = true;
    txn->order.answered(txn->order.data, txn, outcome);
}

static struct rd_txn *allocate(void)
{
    if (spare)
        return g_steal_pointer(&spare);

    struct rd_txn *txn = g_new(struct rd_txn, 1);

    txn->actions = g_ptr_array_new_with_free_func(free_action);
    txn->step_ends = g_array_new(FALSE, FALSE, sizeof(size_t));
    txn->turns = g_ptr_array_new();
    return txn;
}

static void finish(struct rd_txn *txn)
{
    struct rd_txn_order order = txn->order;
    bool is_small = order.step_count == 1 && txn->actions->len <= 1;

    g_ptr_array_set_size(txn->actions, 0);
    g_array_set_size(txn->step_ends, 0);
    give_up_turns(txn);
    rd_reply_size_clear(txn);
    g_clear_pointer(&txn->pause, event_free);
    rd_error_clear(&txn->error);
    if (is_small && !spare) {
        spare = txn;
    } else {
        g_ptr_array_unref(txn->actions);
        g_array_unref(txn->step_ends);
        g_ptr_array_unref(txn->turns);
        g_free(txn);
    }
    order.finished(order.data);
}

size_t rd_txn_steps_within(const struct rd_txn *txn, size_t actions)
{
    return actions < txn->actions->len ? rd_txn_action(txn, actions)->step : txn->step_ends->len;
}

void rd_txn_conclude(struct rd_txn *txn)
{
    struct rd_txn_outcome outcome = {.completed_steps = rd_txn_steps_within(txn, txn->standing)};

    abort_from(txn, txn->standing);
    for (size_t i = 0; i < txn->standing; i++) {
        struct rd_action *action = rd_txn_action(txn, i);

        if (action->type->commit)
            action->type->commit(action);
    }
    if (txn->error.code && !txn->is_answered) {
        outcome.error = &txn->error;
        outcome.failed_step = rd_txn_action(txn, txn->failed)->step;
        outcome.failed = rd_txn_action(txn, txn->failed)->call.object;
    }
    rd_txn_answer(txn, &outcome);
    finish(txn);
}

/* For a plan that was refused, or that was only a dry run. */
static void end_without_running(struct rd_txn *txn)
{
    struct rd_txn_outcome outcome = {
        .error = txn->error.code ? &txn->error : NULL,
        .failed_step = txn->step_ends->len,
    };

    abort_from(txn, 0);
    rd_txn_answer(txn, &outcome);
    finish(txn);
}

/* Holding one turn while waiting for another could deadlock, so the plan starts over. */
static void wait_and_start_over(struct rd_txn *txn)
{
    abort_from(txn, 0);
    g_ptr_array_set_size(txn->actions, 0);
    g_array_set_size(txn->step_ends, 0);
    txn->has_final_step = false;
    rd_reply_size_clear(txn);
    rd_context_wait(txn->blocked_on, &txn->waiter);
    give_up_turns(txn);
}

static void plan(struct rd_txn *txn);

static void on_pause_over(int fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *txn)
{
    plan(txn);
}

static void pause_planning(struct rd_txn *txn)
{
    if (!txn->pause)
        txn->pause = rd_event_new(-1, 0, on_pause_over, txn);
    rd_timer_start(txn->pause, 0);
}

static void plan(struct rd_txn *txn)
{
    for (size_t planned = 0; txn->step_ends->len < txn->order.step_count; planned++) {
        if (planned == STEPS_PER_TURN)
            return pause_planning(txn);

        int r = rd_plan_step(txn, &txn->order.steps[txn->step_ends->len]);
        size_t end = txn->actions->len;

        if (r == RD_MUST_WAIT)
            return wait_and_start_over(txn);
        if (r < 0)
            return end_without_running(txn);
        g_array_append_val(txn->step_ends, end);
    }
    if (txn->order.purpose == RD_FOR_DRY_RUN)
        end_without_running(txn);
    else
        rd_txn_run(txn);
}

static void on_turn_free(struct rd_waiter *waiter)
{
    plan(RD_CONTAINER(waiter, struct rd_txn, waiter));
}

void rd_txn_start(const struct rd_txn_order *order)
{
    struct rd_txn *txn = allocate();

    *txn = (struct rd_txn){
        .order = *order, .actions = txn->actions, .step_ends = txn->step_ends, .turns = txn->turns};
    txn->waiter = (struct rd_waiter){.wake = on_turn_free, .is_patient = rd_txn_is_sweep(txn)};
    plan(txn);
}

static void write_destroyed(const struct rd_txn *txn, size_t first, size_t end, GString *out)
{
    g_autofree char **ids = g_new(char *, end - first);

    for (size_t i = first; i < end; i++)
        ids[i - first] = rd_txn_action(txn, i)->call.object->id;
    rd_encode(&(struct rd_encoder){.out = out}, rd_destroyed_record(),
              &(struct rd_destroyed){.destroyed = {ids, end - first}});
}

void rd_txn_write_result(struct rd_txn *txn, size_t step, GString *out, GArray *fds)
{
    size_t first = step ? g_array_index(txn->step_ends, size_t, step - 1) : 0;
    size_t end = g_array_index(txn->step_ends, size_t, step);
    const struct rd_call *call = &rd_txn_action(txn, end - 1)->call;
    struct rd_encoder encoder = {.out = out, .spell = rd_object_id, .fds = fds};

    if (call->method->verb == RD_VERB_DESTROY)
        write_destroyed(txn, first, end, out);
    else if (txn->order.purpose == RD_FOR_DRY_RUN)
        rd_write_raw(out, "null");
    else if (call->result)
        rd_encode(&encoder, call->method->result(), call->result);
    else if (call->object)
        rd_object_describe(call->object, out);
    else
        rd_write_raw(out, "{}");
}
