/* SPDX-License-Identifier: MIT */
/* Shared receive queues, plain and XRC. */

#include "emulator/verbs/mkey.h"
#include "emulator/verbs/queues.h"

static void dump_srq(const struct object *object, json_object *to)
{
    const struct srq *srq = (const struct srq *)object;

    dump_number(to, "srqn", object->number);
    dump_string(to, "srq_type", srq->xrcd ? "xrc" : "basic");
    dump_reference(to, "pd", srq->pd);
    dump_reference(to, "cq", srq->cq);
    dump_reference(to, "xrcd", srq->xrcd);
    dump_number(to, "max_wr", srq->queue.count - 1);
    dump_number(to, "max_sge", srq->max_sge);
    dump_number(to, "srq_limit", srq->limit);
}

const struct object_type srq_type = {
    .name = "srq",
    .size = sizeof(struct srq),
    .uverbs_id = UVERBS_OBJECT_SRQ,
    .limit = ATTR_MAX_SRQ,
    .dump = dump_srq,
};

static int take_references(struct call *call, struct srq *srq)
{
    uint64_t type = call_number(call, UVERBS_ATTR_CREATE_SRQ_TYPE);

    if (type != IB_UVERBS_SRQT_BASIC && type != IB_UVERBS_SRQT_XRC)
        return -EOPNOTSUPP;
    srq->pd = object_use(srq, call_object(call, UVERBS_ATTR_CREATE_SRQ_PD_HANDLE, &pd_type));
    if (type == IB_UVERBS_SRQT_BASIC)
        return srq->pd ? 0 : -EINVAL;
    srq->cq = object_use(srq, call_object(call, UVERBS_ATTR_CREATE_SRQ_CQ_HANDLE, &cq_type));
    srq->xrcd = object_use(srq, call_object(call, UVERBS_ATTR_CREATE_SRQ_XRCD_HANDLE, &xrcd_type));
    return srq->pd && srq->cq && srq->xrcd ? 0 : -EINVAL;
}

static int create_srq(struct call *call)
{
    uint64_t max_wr = call_number(call, UVERBS_ATTR_CREATE_SRQ_MAX_WR);
    uint64_t max_sge = call_number(call, UVERBS_ATTR_CREATE_SRQ_MAX_SGE);
    struct srq *srq = call_create_at(call, UVERBS_ATTR_CREATE_SRQ_HANDLE, &srq_type);
    struct mlx5_ib_create_srq layout;
    size_t stride;
    int error = srq ? take_references(call, srq) : -ENOMEM;

    if (error)
        return error;
    if (max_wr > call->device->attr[ATTR_MAX_SRQ_WR] || max_sge > MAX_SRQ_SGE)
        return -EINVAL;
    CALL_READ(call, UVERBS_ATTR_UHW_IN, layout);
    stride = round_up_power_of_2(MAX(max_sge + 1, 2) * sizeof(struct mlx5_wqe_data_seg));
    srq->queue = (struct recv_queue){.process = srq->object.creator,
                                     .buffer = layout.buf_addr,
                                     .record = layout.db_addr,
                                     .count = round_up_power_of_2(max_wr + 1),
                                     .stride = stride,
                                     .header = sizeof(struct mlx5_wqe_srq_next_seg)};
    srq->max_sge = stride / sizeof(struct mlx5_wqe_data_seg) - 1;
    srq->user_index = layout.uidx;

    error =
        call_open_events(call, UVERBS_ATTR_CREATE_SRQ_EVENT_FD, CHANNEL_ASYNC,
                         call_number(call, UVERBS_ATTR_CREATE_SRQ_USER_HANDLE), &srq->object.async);
    if (error)
        return error;
    call_write_u32(call, UVERBS_ATTR_CREATE_SRQ_RESP_MAX_WR, srq->queue.count - 1);
    call_write_u32(call, UVERBS_ATTR_CREATE_SRQ_RESP_MAX_SGE, srq->max_sge);
    call_write_u32(call, UVERBS_ATTR_CREATE_SRQ_RESP_SRQ_NUM, srq->object.number);
    call_write_u32(call, UVERBS_ATTR_UHW_OUT, srq->object.number);
    return 0;
}

static int modify_srq(struct call *call)
{
    struct ib_uverbs_modify_srq request;
    struct srq *srq;

    CALL_READ(call, UVERBS_ATTR_CORE_IN, request);
    srq = object_by_handle(call->context, request.srq_handle, &srq_type);
    if (!srq || request.attr_mask & IBV_SRQ_MAX_WR)
        return -EINVAL;
    if (request.attr_mask & IBV_SRQ_LIMIT) {
        if (request.srq_limit >= srq->queue.count)
            return -EINVAL;
        srq->limit = request.srq_limit;
    }
    return 0;
}

static int query_srq(struct call *call)
{
    struct ib_uverbs_query_srq request;
    struct ib_uverbs_query_srq_resp reply;
    const struct srq *srq;

    CALL_READ(call, UVERBS_ATTR_CORE_IN, request);
    srq = object_by_handle(call->context, request.srq_handle, &srq_type);
    if (!srq)
        return -EINVAL;
    reply = (struct ib_uverbs_query_srq_resp){
        .max_wr = srq->queue.count - 1, .max_sge = srq->max_sge, .srq_limit = srq->limit};
    CALL_WRITE(call, UVERBS_ATTR_CORE_OUT, reply);
    return 0;
}

static const struct method methods[] = {
    {"create_srq", UVERBS_OBJECT_SRQ, UVERBS_METHOD_SRQ_CREATE, .run = create_srq},
    {"modify_srq", WRITE_COMMAND, IB_USER_VERBS_CMD_MODIFY_SRQ, .run = modify_srq},
    {"query_srq", WRITE_COMMAND, IB_USER_VERBS_CMD_QUERY_SRQ, .run = query_srq},
    {"destroy_srq", UVERBS_OBJECT_SRQ, UVERBS_METHOD_SRQ_DESTROY, .run = call_destroy},
    {0},
};

RD_MODULE(srq, .methods = methods);
