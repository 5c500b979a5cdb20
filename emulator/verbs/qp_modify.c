/* SPDX-License-Identifier: MIT */
/* The QP state machine, with the attributes that the kernel wants for each transition. */

#include "emulator/core/poller.h"
#include "emulator/verbs/counter_set.h"
#include "emulator/verbs/mkey.h"
#include "emulator/verbs/qp.h"

enum {
    RC = BIT(QP_RC),
    UC = BIT(QP_UC),
    UD = BIT(QP_UD),
    XRC_SEND = BIT(QP_XRC_SEND),
    XRC_RECV = BIT(QP_XRC_RECV),
    DCI = BIT(QP_DCI),
    DCT = BIT(QP_DCT),
    RAW = BIT(QP_RAW),

    PLACE = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
    PEER = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
    PEER_OPTIONS = IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX,
    RESPONDER = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
    REQUESTER = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                IBV_QP_MAX_QP_RD_ATOMIC,
    LIVE = IBV_QP_CUR_STATE | IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS | IBV_QP_PATH_MIG_STATE,
    DCT_QUERIES = IBV_QP_STATE | IBV_QP_ACCESS_FLAGS | PLACE | IBV_QP_MIN_RNR_TIMER | IBV_QP_AV |
                  IBV_QP_PATH_MTU,
};

#define FROM(state) BIT(IBV_QPS_##state)
#define FROM_ANY (~0U)
#define PRIVILEGED_QKEY 0x80000000U

static const struct transition {
    unsigned from;
    enum ibv_qp_state to;
    unsigned kinds;
    uint32_t required, optional;
} transitions[] = {
    {FROM_ANY, IBV_QPS_RESET, QPS_SENDING | XRC_RECV, 0, 0},
    {~FROM(RESET), IBV_QPS_ERR, QPS_SENDING | XRC_RECV, 0, 0},

    {FROM(RESET), IBV_QPS_INIT, QPS_CONNECTED | DCT, PLACE | IBV_QP_ACCESS_FLAGS, 0},
    {FROM(RESET), IBV_QPS_INIT, UD, PLACE | IBV_QP_QKEY, 0},
    {FROM(RESET), IBV_QPS_INIT, DCI, PLACE, 0},
    {FROM(RESET), IBV_QPS_INIT, RAW, IBV_QP_PORT, 0},

    {FROM(INIT), IBV_QPS_INIT, QPS_CONNECTED, 0, PLACE | IBV_QP_ACCESS_FLAGS},
    {FROM(INIT), IBV_QPS_INIT, UD, 0, PLACE | IBV_QP_QKEY},
    {FROM(INIT), IBV_QPS_INIT, DCI, 0, PLACE},

    {FROM(INIT), IBV_QPS_RTR, RC | XRC_RECV, PEER | RESPONDER, PEER_OPTIONS},
    {FROM(INIT), IBV_QPS_RTR, UC | XRC_SEND, PEER, PEER_OPTIONS},
    {FROM(INIT), IBV_QPS_RTR, UD, 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
    {FROM(INIT), IBV_QPS_RTR, DCI, IBV_QP_PATH_MTU, IBV_QP_PKEY_INDEX | IBV_QP_AV},
    {FROM(INIT), IBV_QPS_RTR, DCT, IBV_QP_MIN_RNR_TIMER | IBV_QP_AV | IBV_QP_PATH_MTU, 0},
    {FROM(INIT), IBV_QPS_RTR, RAW, 0, 0},

    {FROM(RTR), IBV_QPS_RTS, RC, REQUESTER, LIVE | IBV_QP_MIN_RNR_TIMER},
    {FROM(RTR), IBV_QPS_RTS, UC, IBV_QP_SQ_PSN, LIVE},
    {FROM(RTR), IBV_QPS_RTS, UD, IBV_QP_SQ_PSN, IBV_QP_CUR_STATE | IBV_QP_QKEY},
    {FROM(RTR), IBV_QPS_RTS, XRC_SEND, REQUESTER, LIVE},
    {FROM(RTR), IBV_QPS_RTS, XRC_RECV, IBV_QP_TIMEOUT | IBV_QP_SQ_PSN, LIVE | IBV_QP_MIN_RNR_TIMER},
    {FROM(RTR), IBV_QPS_RTS, DCI, REQUESTER, IBV_QP_MIN_RNR_TIMER},
    {FROM(RTR) | FROM(RTS), IBV_QPS_RTS, RAW, 0, IBV_QP_RATE_LIMIT},

    {FROM(RTS) | FROM(SQD), IBV_QPS_RTS, RC | XRC_RECV, 0, LIVE | IBV_QP_MIN_RNR_TIMER},
    {FROM(RTS) | FROM(SQD), IBV_QPS_RTS, UC | XRC_SEND, 0, LIVE},
    {FROM(RTS) | FROM(SQD) | FROM(SQE), IBV_QPS_RTS, UD, 0, IBV_QP_CUR_STATE | IBV_QP_QKEY},
    {FROM(SQE), IBV_QPS_RTS, UC, 0, IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS},
    {FROM(RTS), IBV_QPS_RTS, DCI, 0, IBV_QP_MIN_RNR_TIMER},

    {FROM(RTS), IBV_QPS_SQD, QPS_CONNECTED | UD, 0, IBV_QP_EN_SQD_ASYNC_NOTIFY},
};

/* Which members of a request each bit of the mask sets, and which of them go in the dump as is. */
#define MEMBER(bit, member, dumped) \
    { \
        bit, offsetof(struct ib_uverbs_modify_qp, member), \
            sizeof(((struct ib_uverbs_modify_qp *)0)->member), dumped ? #member : NULL \
    }
static const struct member {
    uint32_t bit;
    size_t offset, size;
    const char *name;
} members[] = {
    MEMBER(IBV_QP_ACCESS_FLAGS, qp_access_flags, false),
    MEMBER(IBV_QP_PKEY_INDEX, pkey_index, true),
    MEMBER(IBV_QP_PORT, port_num, true),
    MEMBER(IBV_QP_QKEY, qkey, true),
    MEMBER(IBV_QP_AV, dest, false),
    MEMBER(IBV_QP_PATH_MTU, path_mtu, false),
    MEMBER(IBV_QP_TIMEOUT, timeout, true),
    MEMBER(IBV_QP_RETRY_CNT, retry_cnt, true),
    MEMBER(IBV_QP_RNR_RETRY, rnr_retry, true),
    MEMBER(IBV_QP_RQ_PSN, rq_psn, true),
    MEMBER(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic, true),
    MEMBER(IBV_QP_ALT_PATH, alt_dest, false),
    MEMBER(IBV_QP_ALT_PATH, alt_pkey_index, false),
    MEMBER(IBV_QP_ALT_PATH, alt_port_num, false),
    MEMBER(IBV_QP_ALT_PATH, alt_timeout, false),
    MEMBER(IBV_QP_MIN_RNR_TIMER, min_rnr_timer, true),
    MEMBER(IBV_QP_SQ_PSN, sq_psn, true),
    MEMBER(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic, true),
    MEMBER(IBV_QP_PATH_MIG_STATE, path_mig_state, true),
    MEMBER(IBV_QP_DEST_QPN, dest_qp_num, true),
};

static uint32_t member_value(const struct ib_uverbs_modify_qp *from, const struct member *member)
{
    const void *at = (const char *)from + member->offset;

    if (member->size == sizeof(uint8_t))
        return *(const uint8_t *)at;
    return member->size == sizeof(uint16_t) ? *(const uint16_t *)at : *(const uint32_t *)at;
}

void qp_dump_attrs(const struct qp *qp, json_object *to)
{
    static const char *const states[] = {"reset", "init", "rtr", "rts", "sqd", "sqe", "err"};
    const struct qp_attrs *attrs = &qp->attrs;

    dump_string(to, "qp_state", states[qp->state]);
    for (size_t i = 0; i < G_N_ELEMENTS(members); i++)
        if (members[i].name)
            dump_number(to, members[i].name, member_value(&attrs->verbs, &members[i]));
    dump_access(to, "qp_access_flags", attrs->verbs.qp_access_flags);
    dump_number(to, "path_mtu", attrs->verbs.path_mtu ? 128 << attrs->verbs.path_mtu : 0);
    path_dump(&attrs->verbs.dest, dump_child(to, "ah_attr"));
    dump_number(to, "rate_limit", attrs->rate_limit);
    dump_number(to, "max_burst_sz", attrs->burst.max_burst_sz);
    dump_number(to, "typical_pkt_sz", attrs->burst.typical_pkt_sz);
    dump_number(to, "lag_port", attrs->lag_port);
    dump_number(to, "udp_sport", attrs->udp_sport);
    dump_reference(to, "sched_requestor", attrs->sched_requestor);
    dump_reference(to, "sched_responder", attrs->sched_responder);
}

void qp_enter_state(struct qp *qp, enum ibv_qp_state state)
{
    if (state == IBV_QPS_ERR && qp->state != IBV_QPS_ERR && qp->srq && qp->kind != QP_DCT)
        event_source_raise(&qp->object.async, IBV_EVENT_QP_LAST_WQE_REACHED);
    if (state == IBV_QPS_INIT && qp->state == IBV_QPS_RESET && qp->object.device->attr[ATTR_LAG])
        qp->attrs.lag_port = 1 + qp->object.number % LAG_PORTS;
    if (state == IBV_QPS_INIT && qp->state == IBV_QPS_RESET)
        counter_set_bind(qp);
    if (state == IBV_QPS_RESET) {
        object_unuse(qp, qp->attrs.sched_requestor);
        object_unuse(qp, qp->attrs.sched_responder);
        qp->attrs = (struct qp_attrs){0};
        qp->recv_queue.taken = 0;
    }
    qp->state = state;
    poller_schedule(&qp->object);
}

void qp_fail(struct qp *qp, enum ibv_event_type event)
{
    if (qp->state == IBV_QPS_ERR)
        return;
    event_source_raise(&qp->object.async, event);
    qp_enter_state(qp, IBV_QPS_ERR);
}

static bool is_allowed(const struct qp *qp, enum ibv_qp_state to, uint32_t mask)
{
    for (const struct transition *t = transitions; t < transitions + G_N_ELEMENTS(transitions); t++)
        if (t->from & BIT(qp->state) && t->to == to && qp_is(qp, t->kinds))
            return (mask & t->required) == t->required &&
                   !(mask & ~(t->required | t->optional | IBV_QP_STATE));
    return false;
}

static bool numbers_are_valid(const struct qp *qp, const struct ib_uverbs_modify_qp *request)
{
    const uint64_t *attr = qp->object.device->attr;
    const struct {
        uint32_t bit, value, min, max;
    } ranges[] = {
        {IBV_QP_CUR_STATE, request->cur_qp_state, qp->state, qp->state},
        {IBV_QP_PORT, request->port_num, PORT_NUMBER, PORT_NUMBER},
        {IBV_QP_ALT_PATH, request->alt_port_num, PORT_NUMBER, PORT_NUMBER},
        {IBV_QP_PKEY_INDEX, request->pkey_index + 1, 1, attr[ATTR_PKEY_TBL_LEN]},
        {IBV_QP_PATH_MTU, request->path_mtu, IBV_MTU_256, mtu_from_bytes(attr[ATTR_MAX_MTU])},
        {IBV_QP_MAX_QP_RD_ATOMIC, request->max_rd_atomic, 0, attr[ATTR_MAX_QP_RD_ATOM]},
        {IBV_QP_MAX_DEST_RD_ATOMIC, request->max_dest_rd_atomic, 0, attr[ATTR_MAX_QP_RD_ATOM]},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(ranges); i++)
        if (request->attr_mask & ranges[i].bit &&
            (ranges[i].value < ranges[i].min || ranges[i].value > ranges[i].max))
            return false;
    return true;
}

static int check_values(struct call *call, const struct qp *qp,
                        const struct ib_uverbs_ex_modify_qp *extended)
{
    const struct ib_uverbs_modify_qp *request = &extended->base;
    uint32_t mask = request->attr_mask;
    uint8_t mac[ETH_ALEN];
    int error = 0;

    if (!numbers_are_valid(qp, request))
        return -EINVAL;
    if (mask & IBV_QP_QKEY && request->qkey & PRIVILEGED_QKEY &&
        !call_is_capable(call, CAP_NET_RAW))
        return -EPERM;
    if (mask & IBV_QP_ACCESS_FLAGS && request->qp_access_flags & IBV_ACCESS_REMOTE_ATOMIC &&
        qp->kind == QP_DCT && !call->device->attr[ATTR_ATOMICS])
        return -EOPNOTSUPP;
    if (mask & IBV_QP_RATE_LIMIT && !call->device->attr[ATTR_PACKET_PACING])
        return -EOPNOTSUPP;
    if (mask & IBV_QP_RATE_LIMIT && extended->rate_limit > MAX_RATE_LIMIT)
        return -EINVAL;
    if (mask & IBV_QP_AV)
        error = path_check(call->device, &request->dest, qp_is(qp, QPS_CONNECTED) ? mac : NULL);
    if (!error && mask & IBV_QP_ALT_PATH)
        error = call->device->attr[ATTR_ETHERNET]
                    ? -EINVAL
                    : path_check(call->device, &request->alt_dest, NULL);
    return error;
}

/* The firmware's fields are narrower than the request's, and the kernel just cuts the values. */
static void store(struct qp *qp, const struct ib_uverbs_modify_qp *request)
{
    struct ib_uverbs_modify_qp *attrs = &qp->attrs.verbs;

    for (size_t i = 0; i < G_N_ELEMENTS(members); i++)
        if (request->attr_mask & members[i].bit)
            memcpy((char *)attrs + members[i].offset, (const char *)request + members[i].offset,
                   members[i].size);
    attrs->sq_psn &= MASK_24_BITS;
    attrs->rq_psn &= MASK_24_BITS;
    attrs->dest_qp_num &= MASK_24_BITS;
    attrs->timeout &= 31;
    attrs->min_rnr_timer &= 31;
    attrs->retry_cnt &= 7;
    attrs->rnr_retry &= 7;
}

/* The plain command's request is the start of the extended one's. */
static int modify_qp(struct call *call)
{
    struct ib_uverbs_ex_modify_qp request;
    struct mlx5_ib_modify_qp mlx5;
    struct mlx5_ib_modify_qp_resp reply = {
        .response_length = call_reply_length(call, UVERBS_ATTR_UHW_OUT, sizeof(reply))};
    enum ibv_qp_state state;
    struct qp *qp;
    int error;

    CALL_READ(call, UVERBS_ATTR_CORE_IN, request);
    CALL_READ(call, UVERBS_ATTR_UHW_IN, mlx5);
    qp = object_by_handle(call->context, request.base.qp_handle, &qp_type);
    if (!qp)
        return -EINVAL;
    state = request.base.attr_mask & IBV_QP_STATE ? request.base.qp_state : qp->state;
    error =
        is_allowed(qp, state, request.base.attr_mask) ? check_values(call, qp, &request) : -EINVAL;
    if (error)
        return error;

    store(qp, &request.base);
    if (request.base.attr_mask & IBV_QP_RATE_LIMIT) {
        qp->attrs.rate_limit = request.rate_limit;
        qp->attrs.burst = mlx5.burst_info;
    }
    qp_enter_state(qp, state);
    /* A request is carried out in one step, so there is never one half sent. */
    if (request.base.attr_mask & IBV_QP_EN_SQD_ASYNC_NOTIFY && request.base.en_sqd_async_notify)
        event_source_raise(&qp->object.async, IBV_EVENT_SQ_DRAINED);
    if (qp->kind == QP_DCT)
        reply.dctn = qp->object.number;
    CALL_WRITE(call, UVERBS_ATTR_UHW_OUT, reply);
    return 0;
}

static struct ib_uverbs_query_qp_resp describe(const struct qp *qp)
{
    const struct ib_uverbs_modify_qp *attrs = &qp->attrs.verbs;

    return (struct ib_uverbs_query_qp_resp){
        .dest = attrs->dest,
        .alt_dest = attrs->alt_dest,
        .max_send_wr = qp->layout.sq_wqe_count,
        .max_recv_wr = qp->recv_queue.count,
        .max_send_sge = qp->cap.max_send_sge,
        .max_recv_sge = qp->recv_queue.stride / sizeof(struct mlx5_wqe_data_seg),
        .max_inline_data = qp->cap.max_inline_data,
        .qkey = attrs->qkey,
        .rq_psn = attrs->rq_psn,
        .sq_psn = attrs->sq_psn,
        .dest_qp_num = attrs->dest_qp_num,
        .qp_access_flags = attrs->qp_access_flags & ACCESS_REMOTE,
        .pkey_index = attrs->pkey_index,
        .alt_pkey_index = attrs->alt_pkey_index,
        .qp_state = qp->state,
        .cur_qp_state = qp->state,
        .path_mtu = attrs->path_mtu,
        .path_mig_state = attrs->path_mig_state,
        .max_rd_atomic = round_up_power_of_2(attrs->max_rd_atomic),
        .max_dest_rd_atomic = round_up_power_of_2(attrs->max_dest_rd_atomic),
        .min_rnr_timer = attrs->min_rnr_timer,
        .port_num = attrs->port_num,
        .timeout = attrs->timeout,
        .retry_cnt = attrs->retry_cnt,
        .rnr_retry = attrs->rnr_retry,
        .alt_port_num = attrs->alt_port_num,
        .alt_timeout = attrs->alt_timeout,
        .sq_sig_all = !!(qp->create_flags & IB_UVERBS_QP_CREATE_SQ_SIG_ALL),
    };
}

static int query_qp(struct call *call)
{
    struct ib_uverbs_query_qp request;
    struct ib_uverbs_query_qp_resp reply;
    const struct qp *qp;

    CALL_READ(call, UVERBS_ATTR_CORE_IN, request);
    qp = object_by_handle(call->context, request.qp_handle, &qp_type);
    if (!qp ||
        (qp->kind == QP_DCT && (qp->state != IBV_QPS_RTR || request.attr_mask & ~DCT_QUERIES)))
        return -EINVAL;
    reply = describe(qp);
    CALL_WRITE(call, UVERBS_ATTR_CORE_OUT, reply);
    return 0;
}

static const struct method methods[] = {
    {"modify_qp", WRITE_COMMAND, IB_USER_VERBS_CMD_MODIFY_QP, .run = modify_qp},
    {"modify_qp", WRITE_COMMAND, EXTENDED(IB_USER_VERBS_EX_CMD_MODIFY_QP), .run = modify_qp},
    {"query_qp", WRITE_COMMAND, IB_USER_VERBS_CMD_QUERY_QP, .run = query_qp},
    {0},
};

RD_MODULE(qp_modify, .methods = methods);
