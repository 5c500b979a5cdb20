/* SPDX-License-Identifier: MIT */
/* Teardown that nobody asked for. */
#include "daemon/core/sweep.h"

#include "daemon/log.h"

/* Objects in one transaction: others who need the context get a turn between two of them. */
#define BATCH 256

/* The objects of one context, so that a stalled device holds up no other's teardown. */
struct sweep {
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

bool rd_sweep_still_applies(enum rd_purpose purpose, const struct rd_object *object)
{
    if (purpose == RD_TO_EVICT)
        return true;
    if (purpose == RD_TO_CLOSE_IF_IDLE)
        return is_idle(object->context);
    return purpose == RD_TO_RELEASE_LOST ? !object->is_released : object->session != NULL;
}

static void on_answer(void *data, const struct rd_txn_outcome *outcome)
{
    struct sweep *sweep = data;

    if (!outcome->error) {
        sweep->done += sweep->batch;
        return;
    }
    /* A failed destroy keeps the object and its charge; its owner can try again. */
    rd_log(LOG_WARNING, "%s stays, although nobody needs it: %s", outcome->failed->id,
           outcome->error->message);
    rd_object_make_persistent(outcome->failed);
    sweep->done += outcome->completed_steps + (sweep->purpose != RD_TO_DESTROY_ABANDONED);
}

static void on_finish(void *data)
{
    struct sweep *sweep = data;

    if (sweep->purpose == RD_TO_CLOSE_IF_IDLE)
        sweep->context->is_being_swept = false;
    /* As it goes, since the last reference frees the object, and there may be very many. */
    while (sweep->released < sweep->done)
        rd_object_unref(g_array_index(sweep->steps, struct rd_step, sweep->released++).object);
    if (sweep->done < sweep->steps->len)
        return rd_work_queue(&sweep->work);
    g_array_unref(sweep->steps);
    g_free(sweep);
    under_way--;
}

static void start_batch(struct rd_work *work)
{
    struct sweep *sweep = RD_CONTAINER(work, struct sweep, work);

    sweep->batch = MIN(BATCH, sweep->steps->len - sweep->done);
    rd_txn_start(&(struct rd_txn_order){
        .purpose = sweep->purpose,
        .steps = &g_array_index(sweep->steps, struct rd_step, sweep->done),
        .step_count = sweep->batch,
        .answered = on_answer,
        .finished = on_finish,
        .data = sweep,
    });
}

/* It starts from the loop, never from inside whoever noticed the need. */
static struct sweep *new_sweep(enum rd_purpose purpose, const struct rd_object *first)
{
    struct sweep *sweep = g_new0(struct sweep, 1);

    sweep->purpose = purpose;
    sweep->context = first->context;
    sweep->steps = g_array_new(FALSE, FALSE, sizeof(struct rd_step));
    sweep->work = (struct rd_work){.run = start_batch, .user = first->owner};
    rd_work_queue_first(&sweep->work);
    under_way++;
    return sweep;
}

static void add(struct sweep *sweep, struct rd_object *object)
{
    struct rd_step step = {.object = rd_object_ref(object)};

    g_array_append_val(sweep->steps, step);
}

void rd_sweep_session(struct rd_session *session)
{
    g_autoptr(GHashTable) sweeps = g_hash_table_new(NULL, NULL);

    for (GList *link = session->objects.tail; link; link = link->prev) {
        struct rd_object *object = link->data;
        struct sweep *sweep = g_hash_table_lookup(sweeps, object->context);

        if (!sweep) {
            sweep = new_sweep(RD_TO_DESTROY_ABANDONED, object);
            g_hash_table_insert(sweeps, object->context, sweep);
        }
        add(sweep, object);
    }
}

void rd_sweep_evicted(struct rd_object *object)
{
    add(new_sweep(RD_TO_EVICT, object), object);
}

void rd_sweep_if_idle(struct rd_context *context)
{
    if (context->is_being_swept || !is_idle(context))
        return;
    context->is_being_swept = true;
    add(new_sweep(RD_TO_CLOSE_IF_IDLE, context->object), context->object);
}

void rd_sweep_lost(struct rd_context *context)
{
    rd_objects_lose(context);
    if (context->on_lost)
        context->on_lost(context->keeper);
    if (context->object)
        add(new_sweep(RD_TO_RELEASE_LOST, context->object), context->object);
}

size_t rd_sweeps_under_way(void)
{
    return under_way;
}
