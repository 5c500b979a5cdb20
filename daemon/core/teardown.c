/* SPDX-License-Identifier: MIT */
/* Teardown of objects whose connection, permission or device has gone, in batches. */
#include "daemon/core/teardown.h"

#include "daemon/base/log.h"

/* Objects in one transaction. Between two batches, others can get the context's lock. */
#define BATCH 256

/* The objects of one context, so that a stalled device holds up no other's teardown. */
struct teardown {
    enum rd_purpose purpose;
    struct rd_context *context;
    GArray *steps; /* rd_step, each with a reference to its object */
    size_t done;
    size_t released; /* of those, how many references are dropped */
    size_t batch;
    struct rd_work work;
};

static size_t under_way;

static bool is_idle(const struct rd_context *context)
{
    return context->is_default && context->object && !context->object->users.head &&
           (context->holders == 0 || context->is_lost);
}

bool rd_teardown_still_applies(enum rd_purpose purpose, const struct rd_object *object)
{
    if (purpose == RD_TO_EVICT)
        return true;
    if (purpose == RD_TO_CLOSE_IF_IDLE)
        return is_idle(object->context);
    return purpose == RD_TO_RELEASE_LOST ? !object->is_released : object->session != NULL;
}

static void on_answer(void *data, const struct rd_txn_outcome *outcome)
{
    struct teardown *teardown = data;

    if (!outcome->error) {
        teardown->done += teardown->batch;
        return;
    }
    /* A failed destroy keeps the object and its charge; its owner can try again. */
    rd_log(LOG_WARNING, "%s stays, although nobody needs it: %s", outcome->failed->id,
           outcome->error->message);
    rd_object_make_persistent(outcome->failed);
    teardown->done += outcome->completed_steps + (teardown->purpose != RD_TO_DESTROY_ABANDONED);
}

static void on_finish(void *data)
{
    struct teardown *teardown = data;

    if (teardown->purpose == RD_TO_CLOSE_IF_IDLE)
        teardown->context->is_tearing_down = false;
    /* Batch by batch, since the last reference frees the object, and there may be very many. */
    while (teardown->released < teardown->done)
        rd_object_unref(
            g_array_index(teardown->steps, struct rd_step, teardown->released++).object);
    if (teardown->done < teardown->steps->len)
        return rd_work_queue(&teardown->work);
    g_array_unref(teardown->steps);
    g_free(teardown);
    under_way--;
}

static void start_batch(struct rd_work *work)
{
    struct teardown *teardown = RD_CONTAINER(work, struct teardown, work);

    teardown->batch = MIN(BATCH, teardown->steps->len - teardown->done);
    rd_txn_start(&(struct rd_txn_order){
        .purpose = teardown->purpose,
        .steps = &g_array_index(teardown->steps, struct rd_step, teardown->done),
        .step_count = teardown->batch,
        .answered = on_answer,
        .finished = on_finish,
        .data = teardown,
    });
}

/* It starts from the loop later, so that the caller is not re-entered. */
static struct teardown *new_teardown(enum rd_purpose purpose, const struct rd_object *first)
{
    struct teardown *teardown = g_new0(struct teardown, 1);

    teardown->purpose = purpose;
    teardown->context = first->context;
    teardown->steps = g_array_new(FALSE, FALSE, sizeof(struct rd_step));
    teardown->work = (struct rd_work){.run = start_batch, .user = first->owner};
    rd_work_queue_first(&teardown->work);
    under_way++;
    return teardown;
}

static void add(struct teardown *teardown, struct rd_object *object)
{
    struct rd_step step = {.object = rd_object_ref(object)};

    g_array_append_val(teardown->steps, step);
}

void rd_teardown_session(struct rd_session *session)
{
    g_autoptr(GHashTable) teardowns = g_hash_table_new(NULL, NULL);

    for (GList *link = session->objects.tail; link; link = link->prev) {
        struct rd_object *object = link->data;
        struct teardown *teardown = g_hash_table_lookup(teardowns, object->lock);

        if (!teardown) {
            teardown = new_teardown(RD_TO_DESTROY_ABANDONED, object);
            g_hash_table_insert(teardowns, object->lock, teardown);
        }
        add(teardown, object);
    }
}

void rd_teardown_evicted(struct rd_object *object)
{
    add(new_teardown(RD_TO_EVICT, object), object);
}

void rd_teardown_if_idle(struct rd_context *context)
{
    if (context->is_tearing_down || !is_idle(context))
        return;
    context->is_tearing_down = true;
    add(new_teardown(RD_TO_CLOSE_IF_IDLE, context->object), context->object);
}

void rd_teardown_lost(struct rd_context *context)
{
    rd_objects_lose(context);
    if (context->lender)
        context->lender->kind->lender->on_context_lost(context->lender);
    if (context->object)
        add(new_teardown(RD_TO_RELEASE_LOST, context->object), context->object);
}

size_t rd_teardowns_under_way(void)
{
    return under_way;
}
