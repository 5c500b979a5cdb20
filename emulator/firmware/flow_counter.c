/* SPDX-License-Identifier: MIT */
/* Flow counters, single and in bulks. */

#include "emulator/firmware/flow_counter.h"

#include "common/prm/counter.h"
#include "emulator/firmware/firmware.h"

enum {
    BATCH_ALIGNMENT = 4,
};

struct traffic {
    uint64_t packets, octets;
};

struct flow_counter {
    struct object object;
    struct traffic *counts;
};

void flow_counter_add(struct object *counter, uint32_t offset, size_t octets)
{
    struct traffic *count = &((struct flow_counter *)counter)->counts[offset];

    count->packets++;
    count->octets += octets;
}

static void release_counter(struct object *object)
{
    g_free(((struct flow_counter *)object)->counts);
}

static void dump_counter(const struct object *object, json_object *to)
{
    const struct traffic *counts = ((const struct flow_counter *)object)->counts;
    struct traffic sum = {0};

    for (uint32_t i = 0; i < object->span; i++) {
        sum.packets += counts[i].packets;
        sum.octets += counts[i].octets;
    }
    dump_number(to, "count", object->span);
    dump_number(to, "packets", sum.packets);
    dump_number(to, "octets", sum.octets);
}

const struct object_type flow_counter_type = {
    .name = "flow_counter",
    .size = sizeof(struct flow_counter),
    .uverbs_id = MLX5_IB_OBJECT_DEVX_OBJ,
    .destroy_command = "dealloc_flow_counter",
    .release = release_counter,
    .dump = dump_counter,
};

static enum prm_status alloc_counter(struct mailbox *box)
{
    uint32_t bulk = prm_get(box->in, PRM_ALLOC_COUNTER_BULK);
    struct flow_counter *counter;

    if (bulk & (bulk - 1))
        return PRM_STATUS_BAD_PARAMETER;
    counter = mailbox_create(box, &flow_counter_type, bulk ? bulk * PRM_COUNTER_BULK : 1);
    counter->counts = g_new0(struct traffic, counter->object.span);
    return PRM_STATUS_OK;
}

static enum prm_status query_counter(struct mailbox *box)
{
    struct flow_counter *counter = (struct flow_counter *)box->object;
    uint32_t first = prm_get(box->in, PRM_QUERY_COUNTER_ID) - counter->object.number;
    size_t batch = prm_get(box->in, PRM_QUERY_COUNTER_COUNT), count = MAX(batch, 1);

    if ((batch && (batch | first) % BATCH_ALIGNMENT) ||
        !range_fits(first, count, counter->object.span))
        return PRM_STATUS_BAD_PARAMETER;
    if (box->out_size < PRM_HEADER_BYTES + count * PRM_TRAFFIC_BYTES)
        return PRM_STATUS_BAD_OUTPUT_LENGTH;
    for (size_t i = 0; i < count; i++) {
        uint8_t *entry = box->out + PRM_HEADER_BYTES + i * PRM_TRAFFIC_BYTES;

        prm_set(entry, PRM_TRAFFIC_PACKETS, counter->counts[first + i].packets);
        prm_set(entry, PRM_TRAFFIC_OCTETS, counter->counts[first + i].octets);
    }
    if (prm_get(box->in, PRM_QUERY_COUNTER_CLEAR))
        memset(&counter->counts[first], 0, count * sizeof(struct traffic));
    return PRM_STATUS_OK;
}

static const struct firmware_command commands[] = {
    {"alloc_flow_counter", PRM_OP_ALLOC_FLOW_COUNTER, 0, ROUTE_CREATE, .run = alloc_counter,
     .type = &flow_counter_type},
    {"query_flow_counter", PRM_OP_QUERY_FLOW_COUNTER, 0, ROUTE_QUERY, query_counter,
     &flow_counter_type, PRM_QUERY_COUNTER_IN_BYTES, .number = PRM_QUERY_COUNTER_ID},
    {0},
};

RD_MODULE(flow_counter, .commands = commands);
