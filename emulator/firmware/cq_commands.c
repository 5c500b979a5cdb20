/* SPDX-License-Identifier: MIT */
/* Completion queues made by firmware commands, and the event queues that they report to. */

#include "common/prm/cq.h"
#include "emulator/firmware/devx_channel.h"
#include "emulator/firmware/umem.h"
#include "emulator/verbs/queues.h"

enum {
    FIRST_COMPLETION_EQN = 6, /* those before it are the driver's own */
    SMALL_CQE_BYTES = 64,
};

static int query_eqn(struct call *call)
{
    uint64_t vector = call_number(call, MLX5_IB_ATTR_DEVX_QUERY_EQN_USER_VEC);

    if (vector >= call->device->attr[ATTR_NUM_COMP_VECTORS])
        return -ENOENT;
    call_write_u32(call, MLX5_IB_ATTR_DEVX_QUERY_EQN_DEV_EQN, FIRST_COMPLETION_EQN + vector);
    return 0;
}

static void forward_completion(void *cq, enum ibv_event_type type G_GNUC_UNUSED)
{
    const struct vfio_ops *vfio = ((struct object *)cq)->device->vfio;

    if (vfio)
        vfio->post_completion(cq);
    else
        devx_raise(cq, PRM_EVENT_COMPLETION);
}

static enum prm_status place_cq(const struct mailbox *box, struct cq *cq)
{
    struct umem_range entries = {prm_get(box->in, PRM_CREATE_CQ_UMEM_ID),
                                 prm_get(box->in, PRM_CREATE_CQ_UMEM_OFFSET),
                                 (uint64_t)cq->size * cq->layout.cqe_size};
    struct umem_range record = {prm_get(box->in, PRM_CQC_DBR_UMEM_ID),
                                prm_get(box->in, PRM_CQC_DBR_OFFSET), PRM_DOORBELL_RECORD_BYTES};
    enum prm_status status =
        umem_place_queue(box, entries, record, &cq->layout.buf_addr, &cq->layout.db_addr);

    return !status && cq_disarm(cq) < 0 ? PRM_STATUS_BAD_RESOURCE : status;
}

/* On a VFIO device the driver makes the EQs, and elsewhere the kernel has one for each vector. */
static bool take_eq(struct cq *cq)
{
    const struct device *device = cq->object.device;

    if (device->vfio)
        return object_use(cq,
                          device->vfio->find_eq(device, FIRST_COMPLETION_EQN + cq->comp_vector));
    return cq->comp_vector < device->attr[ATTR_NUM_COMP_VECTORS];
}

static enum prm_status create_cq(struct mailbox *box)
{
    struct cq *cq = mailbox_create(box, &cq_type, 1);
    const uint64_t *attr = box->device->attr;

    if (!cq)
        return PRM_STATUS_EXCEEDS_LIMIT;
    cq->size = BIT(prm_get(box->in, PRM_CQC_LOG_SIZE));
    cq->layout.cqe_size = SMALL_CQE_BYTES << prm_get(box->in, PRM_CQC_CQE_SIZE);
    cq->flags = prm_get(box->in, PRM_CQC_OVERRUN_IGNORE) ? IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN : 0;
    cq->comp_vector = prm_get(box->in, PRM_CQC_EQN) - FIRST_COMPLETION_EQN;
    cq->moderation.cq_period = prm_get(box->in, PRM_CQC_PERIOD);
    cq->moderation.cq_count = prm_get(box->in, PRM_CQC_MAX_COUNT);
    cq->completions = (struct event_source){.forward = forward_completion, .owner = cq};
    devx_forward_events(&cq->object);
    if (cq->size - 1 > attr[ATTR_MAX_CQE] || cq->layout.cqe_size > 2 * SMALL_CQE_BYTES)
        return PRM_STATUS_BAD_PARAMETER;
    if (!take_eq(cq) || !mailbox_find(box, &uar_type, prm_get(box->in, PRM_CQC_UAR_PAGE)))
        return PRM_STATUS_BAD_RESOURCE;
    return place_cq(box, cq);
}

static enum prm_status query_cq(struct mailbox *box)
{
    const struct cq *cq = (const struct cq *)box->object;

    prm_set(box->out, PRM_CQC_STATUS, cq->overflowed ? PRM_CQ_STATUS_OVERFLOW : 0);
    prm_set(box->out, PRM_CQC_CQE_SIZE, cq->layout.cqe_size > SMALL_CQE_BYTES);
    prm_set(box->out, PRM_CQC_OVERRUN_IGNORE, !!(cq->flags & IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN));
    prm_set(box->out, PRM_CQC_LOG_SIZE, g_bit_storage(cq->size) - 1);
    prm_set(box->out, PRM_CQC_PERIOD, cq->moderation.cq_period);
    prm_set(box->out, PRM_CQC_MAX_COUNT, cq->moderation.cq_count);
    prm_set(box->out, PRM_CQC_EQN, FIRST_COMPLETION_EQN + cq->comp_vector);
    prm_set(box->out, PRM_CQC_PRODUCER_COUNTER, cq->produced);
    return PRM_STATUS_OK;
}

static enum prm_status modify_cq(struct mailbox *box)
{
    struct cq *cq = (struct cq *)box->object;
    uint64_t select = prm_get(box->in, PRM_MODIFY_CQ_SELECT);

    if (prm_get(box->in, PRM_IN_OP_MOD) ||
        select & ~(PRM_CQ_SELECT_PERIOD | PRM_CQ_SELECT_MAX_COUNT))
        return PRM_STATUS_BAD_PARAMETER;
    if (select & PRM_CQ_SELECT_PERIOD)
        cq->moderation.cq_period = prm_get(box->in, PRM_CQC_PERIOD);
    if (select & PRM_CQ_SELECT_MAX_COUNT)
        cq->moderation.cq_count = prm_get(box->in, PRM_CQC_MAX_COUNT);
    return PRM_STATUS_OK;
}

static const struct method methods[] = {
    {"query_eqn", MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_QUERY_EQN, .run = query_eqn,
     .needs = ATTR_DEVX},
    {0},
};

static const struct firmware_command commands[] = {
    {"create_cq", PRM_OP_CREATE_CQ, 0, ROUTE_CREATE, create_cq, &cq_type, .in_size = PRM_CQ_BYTES},
    {"query_cq", PRM_OP_QUERY_CQ, 0, ROUTE_QUERY, query_cq, &cq_type, .out_size = PRM_CQ_BYTES},
    {"modify_cq", PRM_OP_MODIFY_CQ, 0, ROUTE_MODIFY, modify_cq, &cq_type, PRM_CQ_BYTES,
     .needs = ATTR_CQ_MODERATION},
    {0},
};

RD_MODULE(cq_commands, .methods = methods, .commands = commands);
