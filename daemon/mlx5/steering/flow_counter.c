/* SPDX-License-Identifier: MIT */
/* The flow_counter kind: one counter, or a bulk of them. */
#include "daemon/mlx5/steering/flow_counter.h"

#include "common/prm/counter.h"
#include "daemon/mlx5/exchange.h"

#define MAX_BULK 16384
#define COUNTERS_PER_QUERY 2048 /* so that the reply fits a mailbox */

#define PARAMS(X) \
    X(U32, count, "How many counters: 1, or a power of two from 128", .initial = 1, .min = 1, \
      .max = MAX_BULK, .always = true, .column = true)
RD_PARAMS(params, PARAMS);

#define TRAFFIC(X) \
    X(U64, packets, "Packets counted", .column = true) \
    X(U64, octets, "Their bytes", .unit = "bytes", .column = true)
RD_RESULT(flow_traffic, TRAFFIC);

#define STATE(X) \
    X(U32, flow_counter_id, "The firmware's number for the first counter", .column = true) \
    X(INLINE(flow_traffic), total, "The sum of all its counters; in a list, as last seen")
RD_RESULT(state, STATE);

#define READING(X) \
    X(REF(flow_counter), id, "Id or name of the counter", .required = true) \
    X(U32, offset, "Which counter of a bulk, from 0") \
    X(BOOL, clear, "Set it to zero in the same step, so that no packet is missed")
RD_PARAMS(counter_reading, READING);

static uint32_t count_of(const struct rd_object *counter)
{
    return RD_PARAMS_OF(counter, params)->count;
}

int rd_flow_counter_check_offset(struct rd_call *call, const struct rd_object *counter,
                                 uint32_t offset, const char *field)
{
    if (offset < count_of(counter))
        return 0;
    return rd_fail_param(call->error, field, "\"%s\" must be less than %u, the count of %s.", field,
                         count_of(counter), counter->id);
}

static int check(struct rd_call *call)
{
    uint32_t count = count_of(call->object);

    if (count > 1 && (count < PRM_COUNTER_BULK || count & (count - 1)))
        return rd_fail_param(call->error, "count",
                             "\"count\" must be 1, or a power of two from %d to %d.",
                             PRM_COUNTER_BULK, MAX_BULK);
    return rd_need_devx(call, "flow counters");
}

static int create(struct rd_call *call)
{
    g_auto(rd_exchange) exchange =
        rd_exchange_new(PRM_OP_ALLOC_FLOW_COUNTER, PRM_HEADER_BYTES, PRM_HEADER_BYTES);
    struct state *state = RD_STATE_OF(call->object, state);

    prm_set(exchange.in.data, PRM_ALLOC_COUNTER_BULK, count_of(call->object) / PRM_COUNTER_BULK);

    int r = rd_exchange_create(call, &exchange);

    state->flow_counter_id = prm_get(exchange.out.data, PRM_GENERAL_ID);
    return r;
}

/* Adds `count` counters from `offset` on to `sum`. */
static int add_up(struct rd_call *call, uint32_t offset, size_t count, bool clear,
                  struct flow_traffic *sum)
{
    const struct state *state = RD_STATE_OF(call->object, state);
    g_auto(rd_exchange) exchange =
        rd_exchange_new(PRM_OP_QUERY_FLOW_COUNTER, PRM_QUERY_COUNTER_IN_BYTES,
                        PRM_HEADER_BYTES + count * PRM_TRAFFIC_BYTES);

    prm_set(exchange.in.data, PRM_QUERY_COUNTER_ID, state->flow_counter_id + offset);
    prm_set(exchange.in.data, PRM_QUERY_COUNTER_COUNT, count > 1 ? count : 0);
    prm_set(exchange.in.data, PRM_QUERY_COUNTER_CLEAR, clear);

    int r = rd_exchange_send(call, &exchange, false);

    for (size_t i = 0; r == 0 && i < count; i++) {
        const uint8_t *entry = exchange.out.data + PRM_HEADER_BYTES + i * PRM_TRAFFIC_BYTES;

        sum->packets += prm_get(entry, PRM_TRAFFIC_PACKETS);
        sum->octets += prm_get(entry, PRM_TRAFFIC_OCTETS);
    }
    return r;
}

static int refresh(struct rd_call *call)
{
    uint32_t count = count_of(call->object);
    struct flow_traffic total = {0};

    for (uint32_t offset = 0; offset < count; offset += COUNTERS_PER_QUERY) {
        int r = add_up(call, offset, MIN(count, COUNTERS_PER_QUERY), false, &total);

        if (r < 0)
            return r;
    }
    RD_STATE_OF(call->object, state)->total = total;
    return 0;
}

static int check_query(struct rd_call *call)
{
    const struct counter_reading *p = RD_PARAMS_OF(call, counter_reading);

    if (p->clear)
        call->effect = RD_CHANGES_TARGET;
    return rd_flow_counter_check_offset(call, p->id, p->offset, "offset");
}

static int query(struct rd_call *call)
{
    const struct counter_reading *p = RD_PARAMS_OF(call, counter_reading);

    return add_up(call, p->offset, 1, p->clear, RD_RESULT_OF(call, flow_traffic));
}

static const struct rd_kind kind = {
    .name = "flow_counter",
    .doc = "Counts the packets and bytes that steering rules match (mlx5)",
    .params = params_record,
    .state = state_record,
    .role = RD_ADMIN,
    .needs = {&rd_mlx5_firmware, "flow counters"},
    .check = check,
    .create = create,
    .refresh = refresh,
    .destroy = rd_devx_destroy,
};

static const struct rd_method methods[] = {
    {"flow_counter.query", "Read one counter, and perhaps clear it", counter_reading_record,
     flow_traffic_record, .role = RD_ADMIN, .effect = RD_READS, .check = check_query, .run = query},
    {0},
};

RD_MODULE(flow_counter, .kind = &kind, .methods = methods);
