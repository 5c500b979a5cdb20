/* SPDX-License-Identifier: MIT */
/* qp.post_send and qp.post_recv. Providers trust their caller, so all is checked here first. */
#include "daemon/device/device.h"
#include "daemon/verbs/send.h"

#include <endian.h>

#define ATOMIC_BYTES 8

const struct rd_name rd_send_opcodes[] = {
    {"send", IBV_WR_SEND},
    {"send_with_imm", IBV_WR_SEND_WITH_IMM},
    {"send_with_inv", IBV_WR_SEND_WITH_INV},
    {"rdma_write", IBV_WR_RDMA_WRITE},
    {"rdma_write_with_imm", IBV_WR_RDMA_WRITE_WITH_IMM},
    {"rdma_read", IBV_WR_RDMA_READ},
    {"atomic_cmp_and_swp", IBV_WR_ATOMIC_CMP_AND_SWP},
    {"atomic_fetch_and_add", IBV_WR_ATOMIC_FETCH_AND_ADD},
    {"local_inv", IBV_WR_LOCAL_INV},
    {"tso", IBV_WR_TSO},
    {0},
};

const struct rd_name rd_send_flags[] = {
    {"fence", IBV_SEND_FENCE},   {"signaled", IBV_SEND_SIGNALED}, {"solicited", IBV_SEND_SOLICITED},
    {"inline", IBV_SEND_INLINE}, {"ip_csum", IBV_SEND_IP_CSUM},   {0},
};

#define SENDING(X) \
    RD_QP_TARGET(X) \
    X(LIST(STRUCT(rd_send_wr)), wrs, "The requests", .required = true)
RD_PARAMS(sending, SENDING);

#define RECEIVING(X) \
    RD_QP_TARGET(X) \
    X(LIST(STRUCT(rd_recv_wr)), wrs, "The requests", .required = true)
RD_PARAMS(receiving, RECEIVING);

static bool fetches(enum ibv_wr_opcode opcode)
{
    return opcode == IBV_WR_RDMA_READ || rd_is_atomic(opcode);
}

int rd_qp_check_ready_to_send(const struct rd_object *qp, struct rd_error *error)
{
    const struct rd_qp_state *state = RD_STATE_OF(qp, rd_qp_state);

    if (state->cap.max_send_wr == 0)
        return rd_fail(error, EINVAL, "%s has no send queue.", qp->id);
    if (state->qp_state >= IBV_QPS_RTS)
        return 0;
    rd_fail(error, ENOTCONN, "%s is in state %s, and cannot send.", qp->id,
            rd_name_of(rd_qp_states, state->qp_state));
    return rd_error_hint(error, "Take it to rts with qp.connect.");
}

int rd_qp_refuse_full(const struct rd_object *qp, size_t requests, struct rd_error *error)
{
    rd_fail(error, ENOMEM, "The send queue of %s has no room for %zu more.", qp->id, requests);
    return rd_error_hint(error, "Polling signaled completions makes room.");
}

static uint64_t total_length(const struct rd_send_wr *wr)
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

static int check_destination(struct rd_call *call, const struct rd_send_wr *wr, size_t index)
{
    const struct rd_qp_params *qp = RD_PARAMS_OF(call->object, rd_qp_params);
    bool is_ud = qp->qp_type == IBV_QPT_UD, is_dc = qp->qp_type == RD_QPT_DCI;
    const struct {
        const char *name;
        bool is_given, is_needed;
    } members[] = {
        {"ah", wr->has_ah, is_ud || is_dc},
        {"remote_qpn", wr->has_remote_qpn, is_ud},
        {"remote_srqn", wr->has_remote_srqn,
         qp->qp_type == IBV_QPT_XRC_SEND && wr->opcode != IBV_WR_LOCAL_INV},
        {"remote_dctn", wr->has_remote_dctn, is_dc},
        {"remote_dc_key", wr->has_remote_dc_key, is_dc},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(members); i++) {
        if (members[i].is_given == members[i].is_needed)
            continue;

        g_autofree char *complaint =
            g_strdup_printf("%s this request on a QP of type %s",
                            members[i].is_needed ? "is required for" : "does not apply to",
                            rd_qp_type_name(call->object));

        return refuse(call, index, members[i].name, complaint);
    }
    if (wr->has_stream_id && !qp->has_dci_streams)
        return refuse(call, index, "stream_id", "is only for a DC initiator with \"dci_streams\"");
    return 0;
}

static int check_frame_header(struct rd_call *call, const struct rd_send_wr *wr, size_t index)
{
    uint64_t length = 0;

    RD_EACH (sge, wr->sg_list) {
        if (!rd_mr_is_mapped(sge->mr))
            break;
        length += rd_sge_length(sge);
    }
    if (length >= RD_FRAME_HEADER_BYTES)
        return 0;
    return refuse(call, index, "sg_list", "must start with 18 bytes of the frame in host memory");
}

static int check_frame(struct rd_call *call, const struct rd_send_wr *wr, size_t index)
{
    const struct rd_qp_params *qp = RD_PARAMS_OF(call->object, rd_qp_params);

    if (wr->opcode != IBV_WR_TSO)
        return check_frame_header(call, wr, index);
    if (wr->hdr.length > qp->max_tso_header)
        return refuse(call, index, "hdr", "is longer than the QP's max_tso_header");
    if (wr->send_flags & IBV_SEND_INLINE)
        return refuse(call, index, "send_flags", "cannot have inline for tso");
    return 0;
}

static int check_request(struct rd_call *call, const struct rd_send_wr *wr, size_t index)
{
    if (rd_sg_list_check(wr->sg_list.items, wr->sg_list.count, index, call->error) < 0)
        return -EINVAL;
    if (!rd_qp_can_send(call->object, wr->opcode))
        return refuse(call, index, "opcode", "is not one that this type of QP has");
    if (check_destination(call, wr, index) < 0)
        return -EINVAL;
    if (rd_is_atomic(wr->opcode) && rd_device_attr(call->device)->atomic_cap == IBV_ATOMIC_NONE)
        return rd_unsupported(call, "atomics");
    if (rd_is_atomic(wr->opcode) && (wr->sg_list.count != 1 || total_length(wr) != ATOMIC_BYTES))
        return refuse(call, index, "sg_list", "must be one entry of 8 bytes for an atomic");
    if (rd_is_atomic(wr->opcode) && wr->remote_addr % ATOMIC_BYTES)
        return refuse(call, index, "remote_addr", "must be a multiple of 8 for an atomic");
    if ((wr->send_flags & IBV_SEND_INLINE) && fetches(wr->opcode))
        return refuse(call, index, "send_flags", "cannot have inline for a read or an atomic");
    RD_EACH (sge, wr->sg_list) {
        if ((wr->send_flags & IBV_SEND_INLINE) && !rd_mr_is_mapped(sge->mr))
            return refuse(call, index, "sg_list", "can be sent inline only from host memory");
    }
    return rd_qp_type(call->object) == IBV_QPT_RAW_PACKET ? check_frame(call, wr, index) : 0;
}

static int check_send(struct rd_call *call)
{
    const struct sending *p = RD_PARAMS_OF(call, sending);
    int r = rd_qp_check_role(call);

    for (size_t i = 0; i < p->wrs.count && r == 0; i++)
        r = check_request(call, &p->wrs.items[i], i);
    return r;
}

static int check_fit(struct rd_call *call, const struct rd_send_wr *wr, size_t index)
{
    const struct rd_qp_cap *cap = &RD_STATE_OF(call->object, rd_qp_state)->cap;

    if ((wr->send_flags & IBV_SEND_INLINE) && total_length(wr) > cap->max_inline_data)
        return refuse(call, index, "sg_list", "is longer than the QP's cap.max_inline_data");
    return rd_sg_list_check_fit(wr->sg_list.items, wr->sg_list.count, cap->max_send_sge, index,
                                call->error);
}

static void fill_in_target(const struct rd_send_wr *wr, struct ibv_send_wr *request)
{
    if (wr->has_invalidate_rkey)
        request->invalidate_rkey = wr->invalidate_rkey;
    else
        request->imm_data = htobe32(wr->imm_data);
    request->qp_type.xrc.remote_srqn = wr->remote_srqn;
    if (wr->opcode == IBV_WR_TSO) {
        request->tso.hdr = wr->hdr.data;
        request->tso.hdr_sz = wr->hdr.length;
        request->tso.mss = wr->mss;
    } else if (wr->ah) {
        request->wr.ud.ah = RD_HW_OF(wr->ah, ibv_ah);
        request->wr.ud.remote_qpn = wr->remote_qpn;
        request->wr.ud.remote_qkey = wr->remote_qkey;
    } else if (rd_is_atomic(wr->opcode)) {
        request->wr.atomic.remote_addr = wr->remote_addr;
        request->wr.atomic.compare_add = wr->compare_add;
        request->wr.atomic.swap = wr->swap;
        request->wr.atomic.rkey = wr->rkey;
    } else {
        request->wr.rdma.remote_addr = wr->remote_addr;
        request->wr.rdma.rkey = wr->rkey;
    }
}

int rd_send_post(struct ibv_qp *qp, const struct rd_send_wr *wr, struct ibv_sge *list, size_t count)
{
    struct ibv_send_wr *refused, request = {
                                     .wr_id = wr->wr_id,
                                     .sg_list = list,
                                     .num_sge = (int)count,
                                     .opcode = wr->opcode,
                                     .send_flags = wr->send_flags,
                                 };

    fill_in_target(wr, &request);
    return rd_status(ibv_post_send(qp, &request, &refused));
}

static bool needs_header_copy(const struct rd_object *qp, const struct rd_send_wr *wr)
{
    return rd_qp_type(qp) == IBV_QPT_RAW_PACKET && wr->opcode == IBV_WR_SEND &&
           !(wr->send_flags & IBV_SEND_INLINE);
}

static int post_send(struct rd_object *qp, const struct rd_send_wr *wr)
{
    if (rd_qp_type(qp) == RD_QPT_DCI)
        return rd_send_build(RD_HW_OF(qp, ibv_qp), wr);
    if (needs_header_copy(qp, wr))
        return rd_send_frame(qp, wr);

    g_autofree struct ibv_sge *list =
        rd_sg_list_convert(wr->sg_list.items, wr->sg_list.count, wr->send_flags & IBV_SEND_INLINE);

    return rd_send_post(RD_HW_OF(qp, ibv_qp), wr, list, wr->sg_list.count);
}

static int send_all(struct rd_call *call)
{
    const struct sending *p = RD_PARAMS_OF(call, sending);
    int r = rd_qp_check_ready_to_send(call->object, call->error);

    for (size_t i = 0; i < p->wrs.count && r == 0; i++) {
        r = check_fit(call, &p->wrs.items[i], i);
        if (r == 0 && needs_header_copy(call->object, &p->wrs.items[i]))
            r = rd_frame_headers_register(call->object, call->error);
    }
    for (size_t i = 0; i < p->wrs.count && r == 0; i++) {
        r = post_send(call->object, &p->wrs.items[i]);
        if (r < 0)
            rd_explain_refused_post(call, r, i);
    }
    RD_RESULT_OF(call, rd_posted)->posted = p->wrs.count;
    return r;
}

static int check_receive(struct rd_call *call)
{
    const struct receiving *p = RD_PARAMS_OF(call, receiving);
    const struct rd_qp_params *qp = RD_PARAMS_OF(call->object, rd_qp_params);

    if (qp->srq)
        return rd_fail_param(call->error, "id", "%s receives through %s; use srq.post_recv.",
                             p->id->id, qp->srq->id);
    if (!rd_qp_traits(p->id)->takes_receives)
        return rd_fail_param(call->error, "id", "A QP of type %s takes no receive requests.",
                             rd_qp_type_name(p->id));

    int r = rd_qp_check_role(call);

    return r < 0 ? r : rd_recv_check(p->wrs.items, p->wrs.count, call->error);
}

static int receive_all(struct rd_call *call)
{
    const struct receiving *p = RD_PARAMS_OF(call, receiving);
    const struct rd_qp_state *state = RD_STATE_OF(call->object, rd_qp_state);

    if (state->cap.max_recv_wr == 0)
        return rd_fail(call->error, EINVAL, "%s has no receive queue.", p->id->id);
    if (state->qp_state == IBV_QPS_RESET) {
        rd_fail(call->error, ENOTCONN, "%s is in state reset, and takes no requests.", p->id->id);
        return rd_error_hint(call->error, "Use qp.connect first, or take it to init.");
    }
    return rd_recv_post(call, p->wrs.items, p->wrs.count, state->cap.max_recv_sge);
}

static const struct rd_method methods[] = {
    {"qp.post_send", "Post sends, RDMA reads and writes, and atomics", sending_record,
     rd_posted_record, .check = check_send, .run = send_all},
    {"qp.post_recv", "Post receive requests", receiving_record, rd_posted_record,
     .effect = RD_CHANGES_TARGET, .check = check_receive, .run = receive_all},
    {0},
};

RD_MODULE(qp_post, .methods = methods);
