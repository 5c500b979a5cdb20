/* SPDX-License-Identifier: MIT */
/* The eq kind: an event queue on a VFIO device, whose entries are relayed as events. */
#include "daemon/core/event.h"
#include "daemon/mlx5/devx/eqe.h"
#include "daemon/mlx5/exchange.h"
#include "daemon/vfio/msi_vector.h"
#include "daemon/vfio/ring.h"
#include "daemon/vfio/vfio.h"

#define PARAMS(X) \
    X(REF(msi_vector), msi_vector, "The vector that it interrupts on", .required = true, \
      .column = true) \
    X(LIST(ENUM(rd_firmware_events)), events, \
      "Events to receive, besides the completions of the CQs that name it", \
      .max = PRM_EQ_EVENT_TYPES, .column = true) \
    X(LIST(U8), event_nums, "More events, by the firmware's numbers", .max = PRM_EQ_EVENT_TYPES) \
    X(U32, entries, "Least number of entries it must hold", .initial = 256, .min = 64, .max = 16384)
RD_PARAMS(params, PARAMS);

#define STATE(X) \
    X(U32, eqn, "The firmware's number for it, which a CQ's context names", .column = true) \
    X(U32, entries, "How many entries it holds", .column = true)
RD_RESULT(state, STATE);

#define DETAILS(X) \
    X(INLINE(rd_eqe), entry, "") \
    X(U32, number, "The CQ, QP, SRQ or DCT that it is about", .optional = true)
RD_RESULT(eq_entry, DETAILS);

static const struct rd_event_type entry_event = {
    "eq_entry", "The firmware has put an entry in an event queue", LOG_DEBUG, eq_entry_record};

struct eq {
    struct rd_ring ring;
    struct rd_msi_listener listener;
    const struct rd_object *object;
};

static int check(struct rd_call *call)
{
    const struct params *p = RD_PARAMS_OF(call, params);

    call->cost.pinned_bytes = (uint64_t)PRM_EQE_BYTES << g_bit_storage(p->entries - 1);
    /* Another EQ would take these from the library's own, whose commands would wait for ever. */
    RD_EACH (number, p->event_nums) {
        if (*number == PRM_EVENT_COMMAND_DONE || *number == PRM_EVENT_PAGE_REQUEST)
            return rd_fail_param(call->error, "event_nums", "Event 0x%x is for the driver alone.",
                                 *number);
    }
    return 0;
}

static int create(struct rd_call *call)
{
    const struct params *p = RD_PARAMS_OF(call, params);
    const struct mlx5dv_devx_msi_vector *vector = RD_HW_OF(p->msi_vector, mlx5dv_devx_msi_vector);
    struct rd_ring_wish wish = {.vector = vector->vector, .entries = p->entries};
    struct rd_ring *ring = &RD_EXTRA_OF(call->object, eq)->ring;

    RD_EACH (event, p->events) {
        if (*event != PRM_EVENT_COMPLETION)
            rd_ring_want(&wish, *event);
    }
    RD_EACH (number, p->event_nums)
        rd_ring_want(&wish, *number);

    int r = rd_ring_open(ring, call->verbs, &wish);

    RD_CREATED(call, mlx5dv_devx_eq, ring->eq);
    *RD_STATE_OF(call->object, state) = (struct state){.eqn = ring->eqn, .entries = ring->entries};
    return rd_explain_outbox(call, r, wish.in, wish.out);
}

static int destroy(struct rd_call *call)
{
    return rd_ring_close(&RD_EXTRA_OF(call->object, eq)->ring);
}

/* Where an entry of that type names its queue, or 0. */
static prm_field number_field(uint8_t type)
{
    if (type == PRM_EVENT_CQ_ERROR)
        return PRM_EQE_CQ_ERROR_CQN;
    if (type <= PRM_EVENT_PATH_MIGRATION_FAILED ||
        (type >= PRM_EVENT_WQ_INVALID_REQUEST && type <= PRM_EVENT_SRQ_LIMIT) ||
        type == PRM_EVENT_DCT_DRAINED || type == PRM_EVENT_DCT_KEY_VIOLATION)
        return PRM_EQE_NUMBER;
    return 0;
}

static void relay(void *data, uint8_t *entry)
{
    const struct rd_object *object = ((const struct eq *)data)->object;
    struct eq_entry details = {.entry = rd_eqe_decode(entry)};
    const char *name = rd_name_of(rd_firmware_events, details.entry.event_num);
    prm_field number = number_field(details.entry.event_num);

    if (number)
        RD_SET(&details, number, prm_get(entry, number));
    rd_event_emit(&(struct rd_event){&entry_event, .port = rd_eqe_port(entry), .object = object,
                                     .details = &details},
                  "%s has received %s.", object->id, name ? name : "an event");
}

static void drain(struct rd_msi_listener *listener)
{
    struct eq *eq = RD_CONTAINER(listener, struct eq, listener);

    rd_ring_drain(&eq->ring, relay, eq);
}

/* Drains the queue at once, since its vector may have interrupted already. */
static void attach(struct rd_object *object)
{
    struct eq *eq = RD_EXTRA_OF(object, eq);

    eq->object = object;
    eq->listener.on_interrupt = drain;
    rd_msi_listen(RD_PARAMS_OF(object, params)->msi_vector, &eq->listener);
    drain(&eq->listener);
}

static void detach(struct rd_object *object)
{
    rd_msi_unlisten(RD_PARAMS_OF(object, params)->msi_vector, &RD_EXTRA_OF(object, eq)->listener);
}

static const struct rd_kind kind = {
    .name = "eq",
    .doc = "Event queue: relays the firmware's events (VFIO)",
    .params = params_record,
    .state = state_record,
    RD_EXTRA(eq),
    .role = RD_ADMIN,
    .needs.feature = &rd_vfio_interrupts,
    .check = check,
    .create = create,
    .destroy = destroy,
    .attach = attach,
    .detach = detach,
};

static const struct rd_event_type *const events[] = {&entry_event, NULL};

RD_MODULE(eq, .kind = &kind, .events = events);
