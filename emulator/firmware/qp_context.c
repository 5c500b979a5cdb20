/* SPDX-License-Identifier: MIT */
/* QPs and DC targets made by firmware commands, and the transitions of any QP by them. */

#include "emulator/firmware/qp_context.h"

#include "common/prm/cq.h"
#include "common/prm/dct.h"
#include "common/prm/qp.h"
#include "emulator/firmware/devx_channel.h"
#include "emulator/firmware/umem.h"
#include "emulator/verbs/mkey.h"

enum {
    LOG_SEGMENT_BYTES = 4,
    SEND_BLOCK_BYTES = 64,
};

enum coding {
    PLAIN,
    LOG2,
    FLAG, /* a bit of qp_access_flags */
};

/* A field of a context, and the verbs' attribute that holds it. A table ends with {0}. */
struct attribute_field {
    prm_field field;
    size_t offset, size;
    enum ibv_qp_state state; /* the transition to this state reads it */
    uint32_t optional;       /* the bit of the mask by which it can be changed later */
    enum coding coding;
    unsigned flag;
};

#define MEMBER(name) \
    offsetof(struct ib_uverbs_modify_qp, name), sizeof(((struct ib_uverbs_modify_qp *)0)->name)
#define RIGHT(bit) MEMBER(qp_access_flags), .coding = FLAG, .flag = (bit)
#define QPC(name) PRM_QP(PRM_QPC_##name)

static const struct attribute_field qp_fields[] = {
    {QPC(PORT), MEMBER(port_num), .state = IBV_QPS_INIT},
    {QPC(PKEY_INDEX), MEMBER(pkey_index), .state = IBV_QPS_INIT},
    {QPC(QKEY), MEMBER(qkey), IBV_QPS_INIT, .optional = PRM_QP_MASK_QKEY},
    {QPC(RRE), RIGHT(IBV_ACCESS_REMOTE_READ), .state = IBV_QPS_INIT, .optional = PRM_QP_MASK_RRE},
    {QPC(RWE), RIGHT(IBV_ACCESS_REMOTE_WRITE), .state = IBV_QPS_INIT, .optional = PRM_QP_MASK_RWE},
    {QPC(RAE), RIGHT(IBV_ACCESS_REMOTE_ATOMIC), .state = IBV_QPS_INIT, .optional = PRM_QP_MASK_RAE},
    {QPC(MTU), MEMBER(path_mtu), .state = IBV_QPS_RTR},
    {QPC(REMOTE_QPN), MEMBER(dest_qp_num), .state = IBV_QPS_RTR},
    {QPC(NEXT_RECV_PSN), MEMBER(rq_psn), .state = IBV_QPS_RTR},
    {QPC(MIN_RNR_NAK), MEMBER(min_rnr_timer), IBV_QPS_RTR, .optional = PRM_QP_MASK_RNR_TIMEOUT},
    {QPC(LOG_RRA_MAX), MEMBER(max_dest_rd_atomic), IBV_QPS_RTR, .coding = LOG2},
    {QPC(GRH), MEMBER(dest.is_global), .state = IBV_QPS_RTR},
    {QPC(RLID), MEMBER(dest.dlid), .state = IBV_QPS_RTR},
    {QPC(SL), MEMBER(dest.sl), .state = IBV_QPS_RTR},
    {QPC(SRC_ADDR_INDEX), MEMBER(dest.sgid_index), .state = IBV_QPS_RTR},
    {QPC(HOP_LIMIT), MEMBER(dest.hop_limit), .state = IBV_QPS_RTR},
    {QPC(TCLASS), MEMBER(dest.traffic_class), .state = IBV_QPS_RTR},
    {QPC(FLOW_LABEL), MEMBER(dest.flow_label), .state = IBV_QPS_RTR},
    {QPC(NEXT_SEND_PSN), MEMBER(sq_psn), .state = IBV_QPS_RTS},
    {QPC(ACK_TIMEOUT), MEMBER(timeout), .state = IBV_QPS_RTS},
    {QPC(RETRY_COUNT), MEMBER(retry_cnt), .state = IBV_QPS_RTS},
    {QPC(RNR_RETRY), MEMBER(rnr_retry), .state = IBV_QPS_RTS},
    {QPC(LOG_SRA_MAX), MEMBER(max_rd_atomic), IBV_QPS_RTS, .coding = LOG2},
    {0},
};

/* A DCT is ready to receive as soon as it is made. */
static const struct attribute_field dct_fields[] = {
    {PRM_DCTC_PORT, MEMBER(port_num), .state = IBV_QPS_RTR},
    {PRM_DCTC_PKEY_INDEX, MEMBER(pkey_index), .state = IBV_QPS_RTR},
    {PRM_DCTC_RRE, RIGHT(IBV_ACCESS_REMOTE_READ), .state = IBV_QPS_RTR},
    {PRM_DCTC_RWE, RIGHT(IBV_ACCESS_REMOTE_WRITE), .state = IBV_QPS_RTR},
    {PRM_DCTC_RAE, RIGHT(IBV_ACCESS_REMOTE_ATOMIC), .state = IBV_QPS_RTR},
    {PRM_DCTC_MTU, MEMBER(path_mtu), .state = IBV_QPS_RTR},
    {PRM_DCTC_MIN_RNR_NAK, MEMBER(min_rnr_timer), .state = IBV_QPS_RTR},
    {PRM_DCTC_MY_ADDR_INDEX, MEMBER(dest.sgid_index), .state = IBV_QPS_RTR},
    {PRM_DCTC_HOP_LIMIT, MEMBER(dest.hop_limit), .state = IBV_QPS_RTR},
    {PRM_DCTC_TCLASS, MEMBER(dest.traffic_class), .state = IBV_QPS_RTR},
    {PRM_DCTC_FLOW_LABEL, MEMBER(dest.flow_label), .state = IBV_QPS_RTR},
    {0},
};

static uint32_t get_member(const struct ib_uverbs_modify_qp *attr,
                           const struct attribute_field *row)
{
    const void *member = (const char *)attr + row->offset;

    if (row->size == sizeof(uint32_t))
        return *(const uint32_t *)member;
    return row->size == sizeof(uint16_t) ? *(const uint16_t *)member : *(const uint8_t *)member;
}

static void set_member(struct ib_uverbs_modify_qp *attr, const struct attribute_field *row,
                       uint32_t value)
{
    void *member = (char *)attr + row->offset;

    if (row->size == sizeof(uint32_t))
        *(uint32_t *)member = value;
    else if (row->size == sizeof(uint16_t))
        *(uint16_t *)member = value;
    else
        *(uint8_t *)member = value;
}

/* With RESET as the state, only @mask selects. */
static void load(struct ib_uverbs_modify_qp *attr, const struct attribute_field *table,
                 const uint8_t *in, enum ibv_qp_state state, uint32_t mask)
{
    for (const struct attribute_field *row = table; row->field; row++) {
        uint32_t value = prm_get(in, row->field);

        if (row->state != state && !(row->optional & mask))
            continue;
        if (row->coding == FLAG)
            value = (get_member(attr, row) & ~row->flag) | (value ? row->flag : 0);
        set_member(attr, row, row->coding == LOG2 ? BIT(value) : value);
    }
}

static void store(const struct ib_uverbs_modify_qp *attr, const struct attribute_field *table,
                  uint8_t *out)
{
    for (const struct attribute_field *row = table; row->field; row++) {
        uint32_t value = get_member(attr, row);

        if (row->coding == FLAG)
            value = !!(value & row->flag);
        if (row->coding == LOG2)
            value = value > 1 ? g_bit_storage(value - 1) : 0;
        prm_set(out, row->field, value);
    }
}

bool qp_has_context(const struct qp *qp)
{
    return !qp_is(qp, BIT(QP_RAW) | BIT(QP_RSS) | BIT(QP_DCT));
}

void qp_load_optional(const struct mailbox *box, uint32_t mask)
{
    load(&((struct qp *)box->object)->attrs.verbs, qp_fields, box->in, IBV_QPS_RESET, mask);
}

static uint32_t number_of(const void *object)
{
    return object ? ((const struct object *)object)->number : 0;
}

static const uint8_t service_types[] = {
    [QP_RC] = PRM_ST_RC,        [QP_UC] = PRM_ST_UC,        [QP_UD] = PRM_ST_UD,
    [QP_XRC_SEND] = PRM_ST_XRC, [QP_XRC_RECV] = PRM_ST_XRC, [QP_DCI] = PRM_ST_DCI,
};

void qp_store_context(const struct mailbox *box)
{
    /* Firmware has the two states between RTS and ERR the other way round. */
    static const uint8_t states[] = {0, 1, 2, 3, [IBV_QPS_SQD] = 5, [IBV_QPS_SQE] = 4, 6};
    const struct qp *qp = (const struct qp *)box->object;
    const qp_path *path = &qp->attrs.verbs.dest;

    store(&qp->attrs.verbs, qp_fields, box->out);
    memcpy(box->out + prm_byte(QPC(RGID)), path->dgid, sizeof(path->dgid));
    prm_set(box->out, QPC(STATE), states[qp->state]);
    prm_set(box->out, QPC(SERVICE_TYPE), service_types[qp->kind]);
    prm_set(box->out, QPC(FORCE_LOOPBACK), qp->attrs.force_loopback);
    prm_set(box->out, QPC(LAG_AFFINITY), qp->attrs.lag_port);
    prm_set(box->out, QPC(UDP_SPORT), qp->attrs.udp_sport);
    prm_set(box->out, QPC(SEND_HEAD), qp->attrs.send_head);
    prm_set(box->out, QPC(USER_INDEX), qp->layout.uidx);
    prm_set(box->out, QPC(LOG_SQ_SIZE), g_bit_storage(qp->layout.sq_wqe_count) - 1);
    prm_set(box->out, QPC(LOG_RQ_SIZE), g_bit_storage(qp->recv_queue.count) - 1);
    prm_set(box->out, QPC(PD), number_of(qp->pd));
    prm_set(box->out, QPC(SEND_CQN), number_of(qp->send_cq));
    prm_set(box->out, QPC(RECV_CQN), number_of(qp->recv_cq));
}

static struct qp *new_qp(struct mailbox *box, enum qp_kind kind)
{
    struct qp *qp = mailbox_create(box, &qp_type, 1);

    if (!qp)
        return NULL;
    qp->kind = kind;
    qp->memberships = g_array_new(FALSE, FALSE, sizeof(struct membership));
    devx_forward_events(&qp->object);
    return qp;
}

/* The receive queue comes first in the buffer, if there is one. */
static enum prm_status place_queues(const struct mailbox *box, struct qp *qp)
{
    struct mlx5_ib_create_qp *layout = &qp->layout;
    struct umem_range entries = {prm_get(box->in, PRM_CREATE_QP_UMEM_ID),
                                 prm_get(box->in, PRM_CREATE_QP_UMEM_OFFSET), 0};
    struct umem_range record = {prm_get(box->in, QPC(DBR_UMEM_ID)),
                                prm_get(box->in, QPC(DBR_OFFSET)), PRM_DOORBELL_RECORD_BYTES};
    enum prm_status status;

    if (prm_get(box->in, QPC(RQ_TYPE)) == PRM_RQ_OWN)
        layout->rq_wqe_count = BIT(prm_get(box->in, QPC(LOG_RQ_SIZE)));
    if (!prm_get(box->in, QPC(NO_SQ)))
        layout->sq_wqe_count = BIT(prm_get(box->in, QPC(LOG_SQ_SIZE)));
    layout->rq_wqe_shift = prm_get(box->in, QPC(LOG_RQ_STRIDE)) + LOG_SEGMENT_BYTES;
    entries.length = ((uint64_t)layout->rq_wqe_count << layout->rq_wqe_shift) +
                     (uint64_t)layout->sq_wqe_count * SEND_BLOCK_BYTES;
    status = umem_place_queue(box, entries, record, &layout->buf_addr, &layout->db_addr);
    return !status && !qp_find_queues(qp) ? PRM_STATUS_BAD_PARAMETER : status;
}

static enum prm_status create_qp(struct mailbox *box)
{
    static const enum qp_kind kinds[] = {
        [PRM_ST_RC] = QP_RC, [PRM_ST_UC] = QP_UC, [PRM_ST_UD] = QP_UD, [PRM_ST_DCI] = QP_DCI};
    uint64_t service = prm_get(box->in, QPC(SERVICE_TYPE));
    bool has_srq = prm_get(box->in, QPC(RQ_TYPE)) == PRM_RQ_SHARED;
    struct qp *qp;

    if (service > PRM_ST_UD && !(service == PRM_ST_DCI && box->device->attr[ATTR_DC]))
        return PRM_STATUS_BAD_PARAMETER;
    qp = new_qp(box, kinds[service]);
    if (!qp)
        return PRM_STATUS_EXCEEDS_LIMIT;
    qp->layout.uidx = prm_get(box->in, QPC(USER_INDEX));
    qp->pd = mailbox_use(box, &pd_type, prm_get(box->in, QPC(PD)));
    qp->send_cq = mailbox_use(box, &cq_type, prm_get(box->in, QPC(SEND_CQN)));
    qp->recv_cq = mailbox_use(box, &cq_type, prm_get(box->in, QPC(RECV_CQN)));
    qp->srq = has_srq ? mailbox_use(box, &srq_type, prm_get(box->in, QPC(SRQN))) : NULL;
    if (!qp->pd || !qp->send_cq || !qp->recv_cq || (has_srq && !qp->srq) ||
        !mailbox_find(box, &uar_type, prm_get(box->in, QPC(UAR_PAGE))))
        return PRM_STATUS_BAD_RESOURCE;
    return place_queues(box, qp);
}

static bool are_valid(const struct device *device, const struct ib_uverbs_modify_qp *attr,
                      enum ibv_qp_state state)
{
    return attr->port_num == PORT_NUMBER && attr->pkey_index < device->attr[ATTR_PKEY_TBL_LEN] &&
           attr->dest.sgid_index < device->attr[ATTR_GID_TBL_LEN] &&
           (state != IBV_QPS_RTR || (attr->path_mtu >= IBV_MTU_256 &&
                                     attr->path_mtu <= mtu_from_bytes(device->attr[ATTR_MAX_MTU])));
}

static void load_path(const struct mailbox *box, struct qp *qp)
{
    qp_path *path = &qp->attrs.verbs.dest;

    memcpy(path->dgid, box->in + prm_byte(QPC(RGID)), sizeof(path->dgid));
    path->is_global |= box->device->attr[ATTR_ETHERNET];
    path->port_num = PORT_NUMBER;
    qp->attrs.udp_sport = prm_get(box->in, QPC(UDP_SPORT));
    qp->attrs.force_loopback = prm_get(box->in, QPC(FORCE_LOOPBACK));
}

/* RST2INIT, INIT2RTR and RTR2RTS have consecutive opcodes, and each advances one state. */
static enum prm_status advance(struct mailbox *box)
{
    struct qp *qp = (struct qp *)box->object;
    enum ibv_qp_state from = prm_get(box->in, PRM_IN_OPCODE) - PRM_OP_RST2INIT_QP, to = from + 1;
    struct ib_uverbs_modify_qp attr = qp->attrs.verbs;

    if (!qp_has_context(qp))
        return PRM_STATUS_BAD_RESOURCE;
    if (qp->state != from)
        return PRM_STATUS_BAD_QP_STATE;
    load(&attr, qp_fields, box->in, to, prm_get(box->in, PRM_MODIFY_QP_MASK));
    if (!are_valid(box->device, &attr, to))
        return PRM_STATUS_BAD_PARAMETER;
    qp->attrs.verbs = attr;
    if (to == IBV_QPS_RTR)
        load_path(box, qp);
    qp_enter_state(qp, to);
    return PRM_STATUS_OK;
}

static enum prm_status stop(struct mailbox *box)
{
    struct qp *qp = (struct qp *)box->object;

    if (!qp_has_context(qp))
        return PRM_STATUS_BAD_RESOURCE;
    qp_enter_state(qp,
                   prm_get(box->in, PRM_IN_OPCODE) == PRM_OP_2ERR_QP ? IBV_QPS_ERR : IBV_QPS_RESET);
    return PRM_STATUS_OK;
}

static enum prm_status create_dct(struct mailbox *box)
{
    struct qp *qp = new_qp(box, QP_DCT);

    if (!qp)
        return PRM_STATUS_EXCEEDS_LIMIT;
    qp->layout.uidx = prm_get(box->in, PRM_DCTC_USER_INDEX);
    qp->layout.access_key = prm_get(box->in, PRM_DCTC_ACCESS_KEY);
    qp->pd = mailbox_use(box, &pd_type, prm_get(box->in, PRM_DCTC_PD));
    qp->recv_cq = mailbox_use(box, &cq_type, prm_get(box->in, PRM_DCTC_CQN));
    qp->srq = mailbox_use(box, &srq_type, prm_get(box->in, PRM_DCTC_SRQN));
    if (!qp->pd || !qp->recv_cq || !qp->srq)
        return PRM_STATUS_BAD_RESOURCE;
    load(&qp->attrs.verbs, dct_fields, box->in, IBV_QPS_RTR, 0);
    if (!are_valid(box->device, &qp->attrs.verbs, IBV_QPS_RTR))
        return PRM_STATUS_BAD_PARAMETER;
    qp_enter_state(qp, IBV_QPS_RTR);
    return PRM_STATUS_OK;
}

/* The kernel makes the firmware's object for a verbs DCT only on the way to RTR. */
static bool is_dct(const struct qp *qp)
{
    return qp->kind == QP_DCT && qp->state == IBV_QPS_RTR;
}

static enum prm_status query_dct(struct mailbox *box)
{
    const struct qp *qp = (const struct qp *)box->object;

    if (!is_dct(qp))
        return PRM_STATUS_BAD_RESOURCE;
    store(&qp->attrs.verbs, dct_fields, box->out);
    prm_set(box->out, PRM_DCTC_USER_INDEX, qp->layout.uidx);
    prm_set(box->out, PRM_DCTC_ACCESS_KEY, qp->layout.access_key);
    prm_set(box->out, PRM_DCTC_KEY_VIOLATIONS, qp->attrs.key_violations);
    prm_set(box->out, PRM_DCTC_PD, number_of(qp->pd));
    prm_set(box->out, PRM_DCTC_CQN, number_of(qp->recv_cq));
    prm_set(box->out, PRM_DCTC_SRQN, number_of(qp->srq));
    return PRM_STATUS_OK;
}

static enum prm_status arm_dct(struct mailbox *box)
{
    struct qp *qp = (struct qp *)box->object;

    if (!is_dct(qp))
        return PRM_STATUS_BAD_RESOURCE;
    qp->attrs.is_armed = true;
    return PRM_STATUS_OK;
}

#define TRANSITION 0, ROUTE_MODIFY, advance, &qp_type, .in_size = PRM_MODIFY_QP_IN_BYTES

static const struct firmware_command commands[] = {
    {"create_qp", PRM_OP_CREATE_QP, 0, ROUTE_CREATE, create_qp, &qp_type,
     .in_size = PRM_CREATE_QP_IN_BYTES},
    {"rst2init_qp", PRM_OP_RST2INIT_QP, TRANSITION},
    {"init2rtr_qp", PRM_OP_INIT2RTR_QP, TRANSITION},
    {"rtr2rts_qp", PRM_OP_RTR2RTS_QP, TRANSITION},
    {"2err_qp", PRM_OP_2ERR_QP, 0, ROUTE_MODIFY, stop, .type = &qp_type},
    {"2rst_qp", PRM_OP_2RST_QP, 0, ROUTE_MODIFY, stop, .type = &qp_type},
    {"create_dct", PRM_OP_CREATE_DCT, 0, ROUTE_CREATE, create_dct, &qp_type, PRM_DCT_BYTES,
     .needs = ATTR_DC},
    {"query_dct", PRM_OP_QUERY_DCT, 0, ROUTE_QUERY, query_dct, &qp_type, .out_size = PRM_DCT_BYTES},
    {"arm_dct", PRM_OP_ARM_DCT_FOR_KEY_VIOLATION, 0, ROUTE_MODIFY, arm_dct, .type = &qp_type},
    {0},
};

RD_MODULE(qp_context, .commands = commands);
