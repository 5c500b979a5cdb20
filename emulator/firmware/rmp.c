/* SPDX-License-Identifier: MIT */
/* Shared receive queues that a firmware command makes, which the firmware calls RMPs. */

#include "common/prm/cq.h"
#include "common/prm/receive.h"
#include "emulator/firmware/devx_channel.h"
#include "emulator/firmware/umem.h"
#include "emulator/verbs/mkey.h"
#include "emulator/verbs/queues.h"

static enum prm_status place_rmp(const struct mailbox *box, struct srq *srq)
{
    struct recv_queue *queue = &srq->queue;
    struct umem_range entries = {prm_get(box->in, PRM_RMP_UMEM_ID),
                                 prm_get(box->in, PRM_RMP_UMEM_OFFSET),
                                 (uint64_t)queue->count * queue->stride};
    struct umem_range record = {prm_get(box->in, PRM_RMP_DBR_UMEM_ID),
                                prm_get(box->in, PRM_RMP_DBR_OFFSET), PRM_DOORBELL_RECORD_BYTES};
    __u64 entries_address = 0, record_address = 0;
    enum prm_status status =
        umem_place_queue(box, entries, record, &entries_address, &record_address);

    queue->process = srq->object.creator;
    queue->buffer = entries_address;
    queue->record = record_address;
    return status;
}

static enum prm_status create_rmp(struct mailbox *box)
{
    struct srq *srq = mailbox_create(box, &srq_type, 1);
    uint64_t type = prm_get(box->in, PRM_RMP_TYPE);

    if (!srq)
        return PRM_STATUS_EXCEEDS_LIMIT;

    struct recv_queue *queue = &srq->queue;

    srq->is_cyclic = type == PRM_WQ_CYCLIC;
    srq->limit = prm_get(box->in, PRM_RMP_LIMIT);
    queue->count = BIT(prm_get(box->in, PRM_RMP_LOG_SIZE));
    queue->stride = BIT(prm_get(box->in, PRM_RMP_LOG_STRIDE));
    if (!srq->is_cyclic || !prm_get(box->in, PRM_RMP_BASIC_CYCLIC))
        queue->header = sizeof(struct mlx5_wqe_srq_next_seg);
    if (type > PRM_WQ_CYCLIC || prm_get(box->in, PRM_RQ_STATE) != PRM_RQ_READY ||
        queue->count - 1 > box->device->attr[ATTR_MAX_SRQ_WR] || srq->limit >= queue->count ||
        queue->stride > MAX_RECV_WQE_BYTES ||
        queue->stride < queue->header + sizeof(struct mlx5_wqe_data_seg))
        return PRM_STATUS_BAD_PARAMETER;
    srq->max_sge = (queue->stride - queue->header) / sizeof(struct mlx5_wqe_data_seg);
    devx_forward_events(&srq->object);
    srq->pd = mailbox_use(box, &pd_type, prm_get(box->in, PRM_RMP_PD));
    return srq->pd ? place_rmp(box, srq) : PRM_STATUS_BAD_RESOURCE;
}

static const struct firmware_command commands[] = {
    {"create_rmp", PRM_OP_CREATE_RMP, 0, ROUTE_CREATE, create_rmp, &srq_type,
     .in_size = PRM_RECEIVE_BYTES},
    {0},
};

static const struct capability capabilities[] = {
    {PRM_PAGE_GENERAL, PRM_CAP_LOG_MAX_RMP, ATTR_MAX_SRQ, AS_LOGARITHM},
    {0},
};

RD_MODULE(rmp, .commands = commands, .capabilities = capabilities);
