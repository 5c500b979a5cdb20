/* SPDX-License-Identifier: MIT */
/* Creates, describes and destroys queue pairs. */

#include "emulator/verbs/qp.h"

#include "emulator/verbs/counter_set.h"
#include "emulator/verbs/ethernet.h"
#include "emulator/verbs/icm.h"
#include "emulator/verbs/mkey.h"

static const struct {
    const char *name;
    uint8_t uverbs_type;
    enum attribute needs;
} kinds[] = {
    [QP_RC] = {"rc", IB_UVERBS_QPT_RC, ATTR_ALWAYS},
    [QP_UC] = {"uc", IB_UVERBS_QPT_UC, ATTR_ALWAYS},
    [QP_UD] = {"ud", IB_UVERBS_QPT_UD, ATTR_ALWAYS},
    [QP_XRC_SEND] = {"xrc_send", IB_UVERBS_QPT_XRC_INI, ATTR_XRC},
    [QP_XRC_RECV] = {"xrc_recv", IB_UVERBS_QPT_XRC_TGT, ATTR_XRC},
    [QP_DCI] = {"dci", IB_UVERBS_QPT_DRIVER, ATTR_DC},
    [QP_DCT] = {"dct", IB_UVERBS_QPT_DRIVER, ATTR_DC},
    [QP_RAW] = {"raw_packet", IB_UVERBS_QPT_RAW_PACKET, ATTR_RAW_PACKET},
    [QP_RSS] = {"rss", IB_UVERBS_QPT_RAW_PACKET, ATTR_RSS},
};

bool qp_is(const struct qp *qp, unsigned kind_set)
{
    return BIT(qp->kind) & kind_set;
}

struct receiver qp_receiver(struct qp *qp)
{
    return (struct receiver){.queue = qp->srq ? &qp->srq->queue : &qp->recv_queue,
                             .srq = qp->srq,
                             .pd = qp->srq ? qp->srq->pd : qp->pd,
                             .cq = qp->recv_cq,
                             .user_index = qp->layout.uidx,
                             .qpn = qp->object.number,
                             .scatters_to_cqe = qp_is(qp, BIT(QP_RC) | BIT(QP_UC)) &&
                                                qp->layout.flags & MLX5_QP_FLAG_SCATTER_CQE};
}

/* Only a signaled request has a completion, so the kernel needs all to be signaled. */
bool qp_scatters_responses_to_cqe(const struct qp *qp)
{
    return qp->kind == QP_RC && qp->layout.flags & MLX5_QP_FLAG_SCATTER_CQE &&
           (qp->create_flags & IB_UVERBS_QP_CREATE_SQ_SIG_ALL ||
            qp->layout.flags & MLX5_QP_FLAG_ALLOW_SCATTER_CQE);
}

bool qp_can_receive(const struct qp *qp)
{
    return qp->state >= IBV_QPS_RTR && qp->state <= IBV_QPS_SQE;
}

static bool qp_is_busy(const struct object *object)
{
    return ((const struct qp *)object)->memberships->len;
}

uint8_t qp_kernel_type(const struct qp *qp)
{
    static const uint8_t types[] = {
        [QP_RC] = IBV_QPT_RC,
        [QP_UC] = IBV_QPT_UC,
        [QP_UD] = IBV_QPT_UD,
        [QP_XRC_SEND] = IBV_QPT_XRC_SEND,
        [QP_XRC_RECV] = IBV_QPT_XRC_RECV,
        [QP_DCI] = IBV_QPT_DRIVER,
        [QP_DCT] = IBV_QPT_DRIVER,
        [QP_RAW] = IBV_QPT_RAW_PACKET,
        [QP_RSS] = IBV_QPT_RAW_PACKET,
    };

    return types[qp->kind];
}

static void release_qp(struct object *object)
{
    struct qp *qp = (struct qp *)object;

    counter_set_unbind(qp);
    g_array_unref(qp->memberships);
    g_free(qp->rss);
}

static void dump_capacity(const struct ib_uverbs_qp_cap *cap, json_object *to)
{
    dump_number(to, "max_send_wr", cap->max_send_wr);
    dump_number(to, "max_recv_wr", cap->max_recv_wr);
    dump_number(to, "max_send_sge", cap->max_send_sge);
    dump_number(to, "max_recv_sge", cap->max_recv_sge);
    dump_number(to, "max_inline_data", cap->max_inline_data);
}

static void dump_qp(const struct object *object, json_object *to)
{
    static const char *const create_flags[] = {
        [1] = "block_self_mcast_lb", [9] = "cvlan_stripping", [12] = "sq_sig_all"};
    static const char *const mlx5_flags[] = {"signature",
                                             "scatter_to_cqe",
                                             "tunnel_offloads",
                                             [6] = "tir_allow_self_loopback_uc",
                                             "tir_allow_self_loopback_mc",
                                             "allow_scatter_to_cqe"};
    const struct qp *qp = (const struct qp *)object;
    json_object *groups;

    dump_number(to, "qp_num", object->number);
    dump_string(to, "qp_type", kinds[qp->kind].name);
    dump_reference(to, "pd", qp->pd);
    dump_reference(to, "send_cq", qp->send_cq);
    dump_reference(to, "recv_cq", qp->recv_cq);
    dump_reference(to, "srq", qp->srq);
    dump_reference(to, "xrcd", qp->xrcd);
    dump_reference(to, "rwq_ind_table", qp->table);
    dump_capacity(&qp->cap, to);
    DUMP_BITS(to, "create_flags", qp->create_flags, create_flags);
    DUMP_BITS(to, "mlx5_flags", qp->layout.flags, mlx5_flags);
    qp_dump_attrs(qp, to);
    if (qp->kind == QP_DCT) {
        dump_hex(to, "dct_access_key", qp->layout.access_key);
        dump_number(to, "key_violations", qp->attrs.key_violations);
        dump_bool(to, "armed", qp->attrs.is_armed);
    }
    if (qp->kind == QP_DCI) {
        dump_number(to, "log_num_concurent", qp->layout.dci_streams.log_num_concurent);
        dump_number(to, "log_num_errored", qp->layout.dci_streams.log_num_errored);
        dump_number(to, "errored_streams", qp->attrs.errored_stream_count);
    }
    if (qp->rss)
        dump_number(to, "rx_hash_fields_mask", qp->rss->rx_hash_fields_mask);

    groups = dump_array(to, "multicast");
    for (unsigned i = 0; i < qp->memberships->len; i++) {
        const struct membership *group = &g_array_index(qp->memberships, struct membership, i);
        json_object *item = dump_item(groups);

        dump_gid(item, "gid", group->gid);
        dump_number(item, "lid", group->lid);
    }
}

const struct object_type qp_type = {
    .name = "qp",
    .size = sizeof(struct qp),
    .uverbs_id = UVERBS_OBJECT_QP,
    .limit = ATTR_MAX_QP,
    .destroy_command = "destroy_qp",
    .is_busy = qp_is_busy,
    .release = release_qp,
    .service = qp_service,
    .dump = dump_qp,
};

static int choose_kind(struct call *call, struct qp *qp)
{
    uint64_t type = call_number(call, UVERBS_ATTR_CREATE_QP_TYPE);

    if (call_has(call, UVERBS_ATTR_CREATE_QP_IND_TABLE_HANDLE)) {
        qp->kind = QP_RSS;
        qp->rss = g_malloc(sizeof(*qp->rss));
        CALL_READ(call, UVERBS_ATTR_UHW_IN, *qp->rss);
        qp->layout.flags = qp->rss->flags;
    } else {
        CALL_READ(call, UVERBS_ATTR_UHW_IN, qp->layout);
        while (qp->kind < QP_RAW && kinds[qp->kind].uverbs_type != type)
            qp->kind++;
        if (qp->kind == QP_DCI && qp->layout.flags & MLX5_QP_FLAG_TYPE_DCT)
            qp->kind = QP_DCT;
    }
    if (kinds[qp->kind].uverbs_type != type || !call->device->attr[kinds[qp->kind].needs])
        return -EOPNOTSUPP;
    if (type == IB_UVERBS_QPT_RAW_PACKET && !call_is_capable(call, CAP_NET_RAW))
        return -EPERM;
    return 0;
}

/* Returns false if the attribute is there, but names nothing of that type. */
static bool take(struct call *call, struct qp *qp, uint16_t id, const struct object_type *type,
                 void *member)
{
    void *used = object_use(qp, call_object(call, id, type));

    memcpy(member, &used, sizeof(used));
    return used || !call_has(call, id);
}

static bool take_references(struct call *call, struct qp *qp)
{
    if (!take(call, qp, UVERBS_ATTR_CREATE_QP_PD_HANDLE, &pd_type, &qp->pd) ||
        !take(call, qp, UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE, &cq_type, &qp->send_cq) ||
        !take(call, qp, UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE, &cq_type, &qp->recv_cq) ||
        !take(call, qp, UVERBS_ATTR_CREATE_QP_SRQ_HANDLE, &srq_type, &qp->srq) ||
        !take(call, qp, UVERBS_ATTR_CREATE_QP_XRCD_HANDLE, &xrcd_type, &qp->xrcd) ||
        !take(call, qp, UVERBS_ATTR_CREATE_QP_IND_TABLE_HANDLE, &rwq_table_type, &qp->table))
        return false;
    if (qp->srq && (qp->srq->xrcd || qp_is(qp, BIT(QP_RAW) | BIT(QP_RSS) | BIT(QP_XRC_RECV))))
        return false;

    switch (qp->kind) {
    case QP_XRC_RECV:
        return qp->xrcd && !qp->pd && !qp->send_cq && !qp->recv_cq;
    case QP_XRC_SEND:
        return qp->pd && qp->send_cq;
    case QP_RSS:
        return qp->pd && !qp->send_cq;
    case QP_DCT:
        return qp->pd && qp->srq && qp->recv_cq;
    default:
        return qp->pd && qp->send_cq && qp->recv_cq;
    }
}

static int check_flags(struct call *call, const struct qp *qp)
{
    const struct mlx5_ib_create_qp_dci_streams *streams = &qp->layout.dci_streams;
    unsigned allowed =
        IB_UVERBS_QP_CREATE_SQ_SIG_ALL | IB_UVERBS_QP_CREATE_BLOCK_MULTICAST_LOOPBACK;
    unsigned refused = MLX5_QP_FLAG_TUNNEL_OFFLOADS | MLX5_QP_FLAG_PACKET_BASED_CREDIT_MODE;

    if (qp->kind == QP_RAW)
        allowed |= IB_UVERBS_QP_CREATE_CVLAN_STRIPPING;
    if (!qp_is(qp, BIT(QP_RAW) | BIT(QP_RSS)))
        refused |= MLX5_QP_FLAG_TIR_ALLOW_SELF_LB_UC | MLX5_QP_FLAG_TIR_ALLOW_SELF_LB_MC;
    if (!call->device->attr[ATTR_DCI_STREAMS])
        refused |= MLX5_QP_FLAG_DCI_STREAM;
    if (qp->create_flags & ~allowed || qp->layout.flags & refused ||
        call_has(call, UVERBS_ATTR_CREATE_QP_SOURCE_QPN))
        return -EOPNOTSUPP;
    if (MAX(streams->log_num_concurent, streams->log_num_errored) > MAX_LOG_DCI_STREAMS)
        return -EINVAL;
    return qp->rss ? rss_check(qp->rss) : 0;
}

/* One buffer holds the receive queue and then the send queue; a raw-packet QP has one for each. */
bool qp_find_queues(struct qp *qp)
{
    struct mlx5_ib_create_qp *layout = &qp->layout;

    if (!qp_is(qp, QPS_SENDING)) {
        layout->sq_wqe_count = 0;
        return true;
    }
    if (layout->sq_wqe_count > qp->object.device->attr[ATTR_MAX_QP_WR] ||
        layout->sq_wqe_count & (layout->sq_wqe_count - 1) ||
        !recv_queue_init(&qp->recv_queue, &qp->object, layout->buf_addr, layout->db_addr,
                         layout->rq_wqe_count, layout->rq_wqe_shift))
        return false;
    if (layout->flags & MLX5_QP_FLAG_SIGNATURE)
        qp->recv_queue.header = sizeof(struct mlx5_wqe_data_seg);
    qp->send_buffer = qp->kind == QP_RAW
                          ? layout->sq_buf_addr
                          : layout->buf_addr + qp->recv_queue.count * qp->recv_queue.stride;
    return true;
}

/* A raw-packet QP is four objects to firmware; here they all have the QP's number. */
static void describe_parts(struct call *call, const struct qp *qp)
{
    uint32_t number = qp->object.number;
    struct mlx5_ib_create_qp_resp reply = {
        .tirn = number, .tisn = number, .rqn = number, .sqn = number};

    if (call->context->devx && qp_is(qp, BIT(QP_RAW) | BIT(QP_RSS)))
        reply.comp_mask = MLX5_IB_CREATE_QP_RESP_MASK_TIRN;
    if (call->context->devx && qp->kind == QP_RAW)
        reply.comp_mask |= MLX5_IB_CREATE_QP_RESP_MASK_TISN | MLX5_IB_CREATE_QP_RESP_MASK_RQN |
                           MLX5_IB_CREATE_QP_RESP_MASK_SQN;
    if (reply.comp_mask && call->device->attr[ATTR_SW_STEERING]) {
        reply.comp_mask |= MLX5_IB_CREATE_QP_RESP_MASK_TIR_ICM_ADDR;
        reply.tir_icm_addr = ICM_ADDRESS(ICM_OF_TIRS, number);
    }
    CALL_WRITE(call, UVERBS_ATTR_UHW_OUT, reply);
}

static int create_qp(struct call *call)
{
    struct qp *qp = call_create_at(call, UVERBS_ATTR_CREATE_QP_HANDLE, &qp_type);
    int error;

    if (!qp)
        return -ENOMEM;
    qp->memberships = g_array_new(FALSE, FALSE, sizeof(struct membership));
    qp->create_flags = call_number(call, UVERBS_ATTR_CREATE_QP_FLAGS);
    CALL_READ(call, UVERBS_ATTR_CREATE_QP_CAP, qp->cap);
    error = choose_kind(call, qp);
    if (!error)
        error = take_references(call, qp) && qp_find_queues(qp) ? check_flags(call, qp) : -EINVAL;
    if (!error)
        error = call_open_events(call, UVERBS_ATTR_CREATE_QP_EVENT_FD, CHANNEL_ASYNC,
                                 call_number(call, UVERBS_ATTR_CREATE_QP_USER_HANDLE),
                                 &qp->object.async);
    if (error)
        return error;
    CALL_WRITE(call, UVERBS_ATTR_CREATE_QP_RESP_CAP, qp->cap);
    /* A DCT's number is reported only when it becomes ready to receive. */
    call_write_u32(call, UVERBS_ATTR_CREATE_QP_RESP_QP_NUM,
                   qp->kind == QP_DCT ? 0 : qp->object.number);
    describe_parts(call, qp);
    return 0;
}

static const struct method methods[] = {
    {"create_qp", UVERBS_OBJECT_QP, UVERBS_METHOD_QP_CREATE, .run = create_qp},
    {"destroy_qp", UVERBS_OBJECT_QP, UVERBS_METHOD_QP_DESTROY, .run = call_destroy},
    {0},
};

RD_MODULE(qp, .methods = methods);
