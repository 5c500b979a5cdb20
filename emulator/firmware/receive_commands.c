/* SPDX-License-Identifier: MIT */
/* Firmware commands on the WQs, SRQs and indirection tables that the verbs have made. */

#include "common/prm/receive.h"
#include "emulator/firmware/firmware.h"
#include "emulator/verbs/ethernet.h"

static const uint8_t rq_states[] = {
    [IBV_WQS_RESET] = PRM_RQ_RESET, [IBV_WQS_RDY] = PRM_RQ_READY, [IBV_WQS_ERR] = PRM_RQ_ERROR};

static enum prm_status query_rq(struct mailbox *box)
{
    const struct wq *wq = (const struct wq *)box->object;

    prm_set(box->out, PRM_RQ_STATE, rq_states[wq->state]);
    prm_set(box->out, PRM_RQ_CQN, wq->cq->object.number);
    return PRM_STATUS_OK;
}

static enum prm_status modify_rq(struct mailbox *box)
{
    struct wq *wq = (struct wq *)box->object;
    const uint8_t *to = memchr(rq_states, (int)prm_get(box->in, PRM_RQ_STATE), sizeof(rq_states));

    if (!to || prm_get(box->in, PRM_MODIFY_RECEIVE_MASK))
        return PRM_STATUS_BAD_PARAMETER;
    if (prm_get(box->in, PRM_MODIFY_RQ_FROM_STATE) != rq_states[wq->state] ||
        !wq_can_enter(wq, to - rq_states))
        return PRM_STATUS_BAD_RESOURCE_STATE;
    wq_enter_state(wq, to - rq_states);
    return PRM_STATUS_OK;
}

static enum prm_status query_rmp(struct mailbox *box)
{
    const struct srq *srq = (const struct srq *)box->object;

    prm_set(box->out, PRM_RQ_STATE, PRM_RQ_READY);
    prm_set(box->out, PRM_RMP_LIMIT, srq->limit);
    return srq->xrcd ? PRM_STATUS_BAD_RESOURCE : PRM_STATUS_OK;
}

static enum prm_status modify_rmp(struct mailbox *box)
{
    struct srq *srq = (struct srq *)box->object;
    uint64_t limit = prm_get(box->in, PRM_RMP_LIMIT);

    if (srq->xrcd)
        return PRM_STATUS_BAD_RESOURCE;
    if (prm_get(box->in, PRM_MODIFY_RECEIVE_MASK) != PRM_RMP_MASK_LIMIT ||
        limit >= srq->queue.count)
        return PRM_STATUS_BAD_PARAMETER;
    srq->limit = limit;
    return PRM_STATUS_OK;
}

static enum prm_status query_rqt(struct mailbox *box)
{
    const struct rwq_table *table = (const struct rwq_table *)box->object;
    unsigned size = BIT(table->log_size);

    if (box->out_size < PRM_RECEIVE_BYTES + size * sizeof(uint32_t))
        return PRM_STATUS_BAD_OUTPUT_LENGTH;
    prm_set(box->out, PRM_RQT_MAX_SIZE, size);
    prm_set(box->out, PRM_RQT_SIZE, size);
    for (unsigned i = 0; i < size; i++)
        prm_set(box->out, PRM_RQT_ENTRY(i), table->entries[i]->object.number);
    return PRM_STATUS_OK;
}

static enum prm_status modify_rqt(struct mailbox *box)
{
    struct rwq_table *table = (struct rwq_table *)box->object;
    unsigned size = BIT(table->log_size);

    if (prm_get(box->in, PRM_MODIFY_RECEIVE_MASK) != PRM_RQT_MASK_LIST ||
        prm_get(box->in, PRM_RQT_SIZE) != size)
        return PRM_STATUS_BAD_PARAMETER;
    if (box->in_size < PRM_RECEIVE_BYTES + size * sizeof(uint32_t))
        return PRM_STATUS_BAD_INPUT_LENGTH;
    for (unsigned i = 0; i < size; i++)
        if (!mailbox_find(box, &wq_type, prm_get(box->in, PRM_RQT_ENTRY(i))))
            return PRM_STATUS_BAD_RESOURCE;
    for (unsigned i = 0; i < size; i++) {
        object_unuse(table, table->entries[i]);
        table->entries[i] = mailbox_use(box, &wq_type, prm_get(box->in, PRM_RQT_ENTRY(i)));
    }
    return PRM_STATUS_OK;
}

#define QUERY(run, type) 0, ROUTE_QUERY, run, &(type), .out_size = PRM_RECEIVE_BYTES
#define MODIFY(run, type) 0, ROUTE_MODIFY, run, &(type), .in_size = PRM_RECEIVE_BYTES

static const struct firmware_command commands[] = {
    {"query_rq", PRM_OP_QUERY_RQ, QUERY(query_rq, wq_type)},
    {"modify_rq", PRM_OP_MODIFY_RQ, MODIFY(modify_rq, wq_type)},
    {"query_rmp", PRM_OP_QUERY_RMP, QUERY(query_rmp, srq_type)},
    {"modify_rmp", PRM_OP_MODIFY_RMP, MODIFY(modify_rmp, srq_type)},
    {"query_rqt", PRM_OP_QUERY_RQT, QUERY(query_rqt, rwq_table_type)},
    {"modify_rqt", PRM_OP_MODIFY_RQT, MODIFY(modify_rqt, rwq_table_type)},
    {0},
};

RD_MODULE(receive_commands, .commands = commands);
