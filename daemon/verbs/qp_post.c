/* SPDX-License-Identifier: MIT */
/* qp.post_send and qp.post_recv. Providers trust their caller, so all is checked here first. */
#include "daemon/verbs/qp.h"
#include "daemon/verbs/work.h"

#include <endian.h>
#include <inttypes.h>

#define ATOMIC_BYTES 8

static const struct rd_name opcodes[] = {
    {"send", IBV_WR_SEND},
    {"send_with_imm", IBV_WR_SEND_WITH_IMM},
    {"send_with_inv", IBV_WR_SEND_WITH_INV},
    {"rdma_write", IBV_WR_RDMA_WRITE},
    {"rdma_write_with_imm", IBV_WR_RDMA_WRITE_WITH_IMM},
    {"rdma_read", IBV_WR_RDMA_READ},
    {"atomic_cmp_and_swp", IBV_WR_ATOMIC_CMP_AND_SWP},
    {"atomic_fetch_and_add", IBV_WR_ATOMIC_FETCH_AND_ADD},
    {"local_inv", IBV_WR_LOCAL_INV},
    {0},
};

static const struct rd_name send_flags[] = {
    {"fence", IBV_SEND_FENCE},   {"signaled", IBV_SEND_SIGNALED}, {"solicited", IBV_SEND_SOLICITED},
    {"inline", IBV_SEND_INLINE}, {"ip_csum", IBV_SEND_IP_CSUM},   {0},
};

#define ATOMICS "atomic_cmp_and_swp atomic_fetch_and_add"
#define REMOTE_ACCESS "rdma_write rdma_write_with_imm rdma_read " ATOMICS

#define SEND_WR(X) \
    X(ENUM(opcodes), opcode, "What to do", .tag = true, .initial = IBV_WR_SEND) \
    X(U64, wr_id, "Comes back in the completion") \
    X(LIST(STRUCT(rd_sge)), sg_list, "The local bytes", .max = RD_MOST_SGES) \
    X(FLAGS(send_flags), send_flags, "Options", .initial = IBV_SEND_SIGNALED) \
    X(U32, imm_data, "Immediate data", .when = "send_with_imm rdma_write_with_imm", \
      .required = true) \
    X(U32, rkey, "Key of the peer's memory", .when = REMOTE_ACCESS, .required = true, .hex = true) \
    X(HEX, remote_addr, "Address in it: an offset, if its iova is 0", .when = REMOTE_ACCESS) \
    X(U64, compare_add, "What to compare with, or to add", .when = ATOMICS, .required = true) \
    X(U64, swap, "What to put there if they are equal", .when = "atomic_cmp_and_swp", \
      .required = true) \
    X(U32, invalidate_rkey, "Key to invalidate", .when = "send_with_inv local_inv", \
      .required = true, .hex = true) \
    X(REF(ah), ah, "Where a datagram goes") \
    X(U32, remote_qpn, "The QP that a datagram is for; 16777215 for a group", .max = RD_24_BITS) \
    X(U32, remote_qkey, "Its Q_Key; with the top bit set, the sender's own", \
      .initial = 0x11111111, .hex = true)
RD_PARAMS(send_wr, SEND_WR);

#define SENDING(X) \
    RD_QP_TARGET(X) \
    X(LIST(STRUCT(send_wr)), wrs, "The requests", .required = true)
RD_PARAMS(sending, SENDING);

#define RECEIVING(X) \
    RD_QP_TARGET(X) \
    X(LIST(STRUCT(rd_recv_wr)), wrs, "The requests", .required = true)
RD_PARAMS(receiving, RECEIVING);

static bool is_atomic(enum ibv_wr_opcode opcode)
{
    return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

static bool fetches(enum ibv_wr_opcode opcode)
{
    return opcode == IBV_WR_RDMA_READ || is_atomic(opcode);
}

bool rd_qp_can_send(const struct rd_object *qp, enum ibv_wr_opcode opcode)
{
    if (rd_qp_type(qp) == IBV_QPT_UD)
        return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM;
    return rd_qp_type(qp) != IBV_QPT_UC || !fetches(opcode);
}

int rd_qp_check_ready_to_send(const struct rd_object *qp, struct rd_error *error)
{
    const struct rd_qp_state *state = qp->state;

    if (state->cap.max_send_wr == 0)
        return rd_fail(error, EINVAL, "%s has no send queue.", qp->id);
    if (state->qp_state >= IBV_QPS_RTS)
        return 0;
    rd_fail(error, ENOTCONN, "%s is in state %s, and cannot send.", qp->id,
            rd_name_of(rd_qp_states, state->qp_state));
    return rd_error_hint(error, "Take it to rts with qp.connect.");
}

static uint64_t total_length(const struct send_wr *wr)
{
    uint64_t total = 0;

    RD_EACH (sge, wr->sg_list)
        total += rd_sge_length(sge);
    return total;
}

static int refuse(struct rd_call *call, size_t index, const char *member, const char *complaint)
{
    g_autofree char *field = g_strdup_printf("wrs[%zu].%s", index, member);

    return rd_fail_param(call->error, field, "\"%s\" %s.", field, complaint);
}

static int check_request(struct rd_call *call, const struct send_wr *wr, size_t index)
{
    bool is_datagram = rd_qp_type(call->object) == IBV_QPT_UD;

    if (rd_sg_list_check(wr->sg_list.items, wr->sg_list.count, index, call->error) < 0)
        return -EINVAL;
    if (!rd_qp_can_send(call->object, wr->opcode))
        return refuse(call, index, "opcode", "is not one that this type of QP has");
    if (is_datagram != wr->has_ah)
        return refuse(call, index, "ah",
                      is_datagram ? "is required on a UD QP" : "is only for a UD QP");
    if (is_datagram != wr->has_remote_qpn)
        return refuse(call, index, "remote_qpn",
                      is_datagram ? "is required on a UD QP" : "is only for a UD QP");
    if (is_atomic(wr->opcode) && (wr->sg_list.count != 1 || total_length(wr) != ATOMIC_BYTES))
        return refuse(call, index, "sg_list", "must be one entry of 8 bytes for an atomic");
    if (is_atomic(wr->opcode) && wr->remote_addr % ATOMIC_BYTES)
        return refuse(call, index, "remote_addr", "must be a multiple of 8 for an atomic");
    if ((wr->send_flags & IBV_SEND_INLINE) && fetches(wr->opcode))
        return refuse(call, index, "send_flags", "cannot have inline for a read or an atomic");
    RD_EACH (sge, wr->sg_list) {
        if ((wr->send_flags & IBV_SEND_INLINE) && !rd_mr_is_mapped(sge->mr))
            return refuse(call, index, "sg_list", "can be sent inline only from host memory");
    }
    return 0;
}

static int check_send(struct rd_call *call)
{
    const struct sending *p = call->params;
    int r = 0;

    for (size_t i = 0; i < p->wrs.count && r == 0; i++)
        r = check_request(call, &p->wrs.items[i], i);
    return r;
}

static int check_fit(struct rd_call *call, const struct send_wr *wr, size_t index)
{
    const struct rd_qp_cap *cap = &((const struct rd_qp_state *)call->object->state)->cap;

    if ((wr->send_flags & IBV_SEND_INLINE) && total_length(wr) > cap->max_inline_data)
        return refuse(call, index, "sg_list", "is longer than the QP's cap.max_inline_data");
    return rd_sg_list_check_count(wr->sg_list.count, cap->max_send_sge, index, call->error);
}

static void fill_in_target(const struct send_wr *wr, struct ibv_send_wr *request)
{
    if (wr->has_invalidate_rkey)
        request->invalidate_rkey = wr->invalidate_rkey;
    else
        request->imm_data = htobe32(wr->imm_data);
    if (wr->ah) {
        request->wr.ud.ah = wr->ah->hw;
        request->wr.ud.remote_qpn = wr->remote_qpn;
        request->wr.ud.remote_qkey = wr->remote_qkey;
    } else if (is_atomic(wr->opcode)) {
        request->wr.atomic.remote_addr = wr->remote_addr;
        request->wr.atomic.compare_add = wr->compare_add;
        request->wr.atomic.swap = wr->swap;
        request->wr.atomic.rkey = wr->rkey;
    } else {
        request->wr.rdma.remote_addr = wr->remote_addr;
        request->wr.rdma.rkey = wr->rkey;
    }
}

static int post_send(struct ibv_qp *qp, const struct send_wr *wr)
{
    g_autofree struct ibv_sge *list =
        rd_sg_list_convert(wr->sg_list.items, wr->sg_list.count, wr->send_flags & IBV_SEND_INLINE);
    struct ibv_send_wr *refused, request = {
                                     .wr_id = wr->wr_id,
                                     .sg_list = list,
                                     .num_sge = (int)wr->sg_list.count,
                                     .opcode = wr->opcode,
                                     .send_flags = wr->send_flags,
                                 };

    fill_in_target(wr, &request);
    return rd_status(ibv_post_send(qp, &request, &refused));
}

static int send_all(struct rd_call *call)
{
    const struct sending *p = call->params;
    int r = rd_qp_check_ready_to_send(call->object, call->error);

    for (size_t i = 0; i < p->wrs.count && r == 0; i++)
        r = check_fit(call, &p->wrs.items[i], i);
    for (size_t i = 0; i < p->wrs.count && r == 0; i++) {
        r = post_send(call->object->hw, &p->wrs.items[i]);
        if (r < 0)
            rd_explain_refused_post(call, r, i);
    }
    ((struct rd_posted *)call->result)->posted = p->wrs.count;
    return r;
}

static int check_receive(struct rd_call *call)
{
    const struct receiving *p = call->params;
    const struct rd_qp_params *qp = call->object->params;

    if (qp->srq)
        return rd_fail_param(call->error, "id", "%s receives through %s; use srq.post_recv.",
                             p->id->id, qp->srq->id);
    return rd_recv_check(p->wrs.items, p->wrs.count, call->error);
}

static int post_receive(void *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **refused)
{
    return ibv_post_recv(qp, wr, refused);
}

static int receive_all(struct rd_call *call)
{
    const struct receiving *p = call->params;
    const struct rd_qp_state *state = call->object->state;

    if (state->cap.max_recv_wr == 0)
        return rd_fail(call->error, EINVAL, "%s has no receive queue.", p->id->id);
    if (state->qp_state == IBV_QPS_RESET) {
        rd_fail(call->error, ENOTCONN, "%s is in state reset, and takes no requests.", p->id->id);
        return rd_error_hint(call->error, "Use qp.connect first, or take it to init.");
    }
    return rd_recv_post(call, p->wrs.items, p->wrs.count, state->cap.max_recv_sge, post_receive);
}

static const struct rd_method methods[] = {
    {"qp.post_send", "Post sends, RDMA reads and writes, and atomics", sending_record,
     rd_posted_record, .check = check_send, .run = send_all},
    {"qp.post_recv", "Post receive requests", receiving_record, rd_posted_record,
     .effect = RD_CHANGES_TARGET, .check = check_receive, .run = receive_all},
    {0},
};

RD_MODULE(qp_post, .methods = methods);
