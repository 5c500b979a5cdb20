/* SPDX-License-Identifier: MIT */
/* qp.modify and qp.query: a QP's attributes, one by one. */
#include "daemon/device/device.h"
#include "daemon/verbs/mr.h"
#include "daemon/verbs/qp.h"

static const struct rd_name migration_states[] = {
    {"migrated", IBV_MIG_MIGRATED}, {"rearm", IBV_MIG_REARM}, {"armed", IBV_MIG_ARMED}, {0}};

#define QP_ATTR(X) \
    X(ENUM(rd_qp_states), qp_state, "State") \
    X(FLAGS(rd_access_flags), qp_access_flags, "What the peer may do") \
    X(U8, port_num, "Port", .min = 1) \
    X(U16, pkey_index, "Index of the partition key") \
    X(U32, qkey, "Q_Key that datagrams must carry", .hex = true) \
    X(STRUCT(rd_path), ah_attr, "Path to the peer") \
    X(MTU, path_mtu, "MTU of the path") \
    X(U32, dest_qp_num, "The peer's QP number", .max = RD_24_BITS) \
    X(U32, rq_psn, "Next packet sequence number to receive", .max = RD_24_BITS) \
    X(U32, sq_psn, "Next packet sequence number to send", .max = RD_24_BITS) \
    X(U8, max_rd_atomic, "Most reads and atomics under way from it") \
    X(U8, max_dest_rd_atomic, "Most reads and atomics under way toward it") \
    X(U8, min_rnr_timer, "Code of how long a peer waits when no receive is posted", .max = 31) \
    X(U8, timeout, "Wait for an acknowledgement, as a power of two of 4.096 us; 0: for ever", \
      .max = 31) \
    X(U8, retry_cnt, "Retries after a time-out", .max = 7) \
    X(U8, rnr_retry, "Retries when the peer has no receive posted; 7: for ever", .max = 7) \
    X(STRUCT(rd_path), alt_ah_attr, "Alternate path, with its own port") \
    X(U16, alt_pkey_index, "Index of the partition key on the alternate path") \
    X(U8, alt_timeout, "Time-out on the alternate path", .max = 31) \
    X(ENUM(migration_states), path_mig_state, "State of automatic path migration") \
    X(STRUCT(rd_qp_cap), cap, "Sizes of its queues") \
    X(RATE, rate_limit, "Most it may send; 0: no limit", .unit = "kbit/s")
RD_PARAMS(qp_attr, QP_ATTR);

#define MODIFICATION(X) \
    RD_QP_TARGET(X) \
    X(INLINE(qp_attr), attr, "") \
    X(ENUM(rd_qp_states), cur_qp_state, "The state to assume it is in") \
    X(BOOL, en_sqd_async_notify, "Raise sq_drained when it has reached sqd")
RD_PARAMS(modification, MODIFICATION);

#define QP_REPORT(X) \
    X(INLINE(qp_attr), attr, "") \
    X(BOOL, sq_draining, "Whether it is still on its way to sqd")
RD_RESULT(qp_report, QP_REPORT);

/* The attributes that are a plain number on both sides, each with its bit of the mask. */
#define PLAIN(X) \
    X(qp_state, IBV_QP_STATE) \
    X(qp_access_flags, IBV_QP_ACCESS_FLAGS) \
    X(port_num, IBV_QP_PORT) \
    X(pkey_index, IBV_QP_PKEY_INDEX) \
    X(qkey, IBV_QP_QKEY) \
    X(path_mtu, IBV_QP_PATH_MTU) \
    X(dest_qp_num, IBV_QP_DEST_QPN) \
    X(rq_psn, IBV_QP_RQ_PSN) \
    X(sq_psn, IBV_QP_SQ_PSN) \
    X(max_rd_atomic, IBV_QP_MAX_QP_RD_ATOMIC) \
    X(max_dest_rd_atomic, IBV_QP_MAX_DEST_RD_ATOMIC) \
    X(min_rnr_timer, IBV_QP_MIN_RNR_TIMER) \
    X(timeout, IBV_QP_TIMEOUT) \
    X(retry_cnt, IBV_QP_RETRY_CNT) \
    X(rnr_retry, IBV_QP_RNR_RETRY) \
    X(alt_pkey_index, IBV_QP_ALT_PATH) \
    X(alt_timeout, IBV_QP_ALT_PATH) \
    X(path_mig_state, IBV_QP_PATH_MIG_STATE) \
    X(rate_limit, IBV_QP_RATE_LIMIT)

/* Without IBV_QP_RATE_LIMIT, which older kernels refuse in a query and no kernel fills in. */
#define ALL_ATTRIBUTES (2 * IBV_QP_DEST_QPN - 1)

struct before {
    struct ibv_qp_attr attr;
    int mask;
};

static int convert_plain(const struct modification *p, struct ibv_qp_attr *attr)
{
    int mask = (p->has_cur_qp_state ? IBV_QP_CUR_STATE : 0) |
               (p->has_en_sqd_async_notify ? IBV_QP_EN_SQD_ASYNC_NOTIFY : 0) |
               (p->attr.has_cap ? IBV_QP_CAP : 0);
    const struct rd_qp_cap *cap = &p->attr.cap;

#define TO_VERBS(name, bit) \
    attr->name = p->attr.name; \
    mask |= p->attr.has_##name ? bit : 0;
    PLAIN(TO_VERBS)
    attr->cur_qp_state = p->cur_qp_state;
    attr->en_sqd_async_notify = p->en_sqd_async_notify;
    attr->cap = (struct ibv_qp_cap){cap->max_send_wr, cap->max_recv_wr, cap->max_send_sge,
                                    cap->max_recv_sge, cap->max_inline_data};
    return mask;
}

static int convert_paths(struct rd_call *call, const struct qp_attr *given,
                         struct ibv_qp_attr *attr, int *mask)
{
    const struct rd_qp_state *state = RD_STATE_OF(call->object, rd_qp_state);
    uint8_t port = given->has_port_num ? given->port_num : state->port_num;
    int r = 0;

    if (given->has_ah_attr) {
        *mask |= IBV_QP_AV;
        r = rd_path_resolve(call, &given->ah_attr, port, &attr->ah_attr);
    }
    if (r == 0 && given->has_alt_ah_attr) {
        *mask |= IBV_QP_ALT_PATH;
        r = rd_path_resolve(call, &given->alt_ah_attr, port, &attr->alt_ah_attr);
        attr->alt_port_num = attr->alt_ah_attr.port_num;
    }
    return r;
}

static int check_modify(struct rd_call *call)
{
    static const char *const forgotten_in_reset[] = {"requestor", "responder", NULL};
    const struct qp_attr *attr = &RD_PARAMS_OF(call, modification)->attr;
    const struct ibv_device_attr *device = rd_device_attr(call->device);
    int r = rd_qp_check_has_states(call);

    if (r == 0)
        r = rd_check_qkey(call, attr->qkey);
    if (attr->has_qp_state && attr->qp_state == IBV_QPS_RESET)
        call->ends_edges = forgotten_in_reset;
    /* Undoable only if a query returns the old value of every attribute that is given. */
    if (!attr->has_qp_state && !attr->has_path_mig_state && !attr->has_alt_ah_attr &&
        !attr->has_rate_limit)
        call->effect = RD_UNDOABLE;
    if ((attr->has_alt_pkey_index || attr->has_alt_timeout) && !attr->has_alt_ah_attr)
        return rd_fail_param(call->error, "alt_ah_attr",
                             "The alternate path needs \"alt_ah_attr\".");
    if (attr->has_cap && !(device->device_cap_flags & IBV_DEVICE_RESIZE_MAX_WR))
        return rd_unsupported(call, "resizing a QP");
    if (r == 0 && attr->has_port_num)
        r = rd_check_port(call->device, attr->port_num, "port_num", call->error);
    if (r == 0)
        r = rd_check_limit(call, "max_rd_atomic", attr->max_rd_atomic, "max_qp_init_rd_atom",
                           device->max_qp_init_rd_atom);
    if (r == 0)
        r = rd_check_limit(call, "max_dest_rd_atomic", attr->max_dest_rd_atomic, "max_qp_rd_atom",
                           device->max_qp_rd_atom);
    return r;
}

static int modify(struct rd_call *call)
{
    const struct modification *p = RD_PARAMS_OF(call, modification);
    struct before *before = call->saved = g_new0(struct before, 1);
    struct ibv_qp_attr attr = {0};
    int r = rd_qp_query(call->object, &before->attr, &(int){ALL_ATTRIBUTES});

    before->mask = convert_plain(p, &attr);
    if (r == 0)
        r = convert_paths(call, &p->attr, &attr, &before->mask);
    return r < 0 ? r : rd_qp_apply(call, &attr, before->mask);
}

static int restore(struct rd_call *call)
{
    struct before *before = call->saved;

    /* A QP that this transaction made is about to be destroyed, and may be in any state. */
    if (call->object->phase == RD_PLANNED)
        return 0;
    return rd_qp_apply(call, &before->attr, before->mask);
}

static int query(struct rd_call *call)
{
    struct qp_report *report = RD_RESULT_OF(call, qp_report);
    struct qp_attr *shown = &report->attr;
    struct ibv_qp_attr attr = {0};
    int mask = ALL_ATTRIBUTES;
    int r = rd_qp_query(call->object, &attr, &mask);

#define FROM_VERBS(name, bit) \
    shown->name = attr.name; \
    shown->has_##name = mask & bit;
    PLAIN(FROM_VERBS)
    shown->has_path_mtu = attr.path_mtu != 0;
    RD_SET(shown, cap, RD_STATE_OF(call->object, rd_qp_state)->cap);
    shown->has_ah_attr = attr.ah_attr.port_num != 0;
    rd_path_from_verbs(&attr.ah_attr, &shown->ah_attr);
    shown->has_alt_ah_attr = attr.alt_ah_attr.port_num != 0;
    rd_path_from_verbs(&attr.alt_ah_attr, &shown->alt_ah_attr);
    report->sq_draining = attr.sq_draining;
    return r;
}

static const struct rd_method methods[] = {
    {"qp.modify", "Change a QP's state or attributes", modification_record,
     .effect = RD_CHANGES_TARGET, .check = check_modify, .run = modify, .undo = restore},
    {"qp.query", "Ask the device for all of a QP's attributes", rd_qp_target_record,
     qp_report_record, .effect = RD_READS, .run = query},
    {0},
};

RD_MODULE(qp_modify, .methods = methods);
