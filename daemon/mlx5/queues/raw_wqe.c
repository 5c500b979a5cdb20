/* SPDX-License-Identifier: MIT */
/*
 * qp.post_wqe. libmlx5 copies as many bytes as a raw entry says it has, wherever they land, so the
 * control segment is always the daemon's own.
 */
#include "daemon/mlx5/queues/builders.h"
#include "daemon/mlx5/queues/cqe.h"
#include "daemon/verbs/work.h"

#include <endian.h>

#define SEGMENT_BYTES 16
#define MAX_SEGMENTS 63
#define MAX_WQE (MAX_SEGMENTS * SEGMENT_BYTES)

enum segment_type {
    DATA,
    PAYLOAD,
    RADDR,
    ATOMIC,
    RAW
};

static const struct rd_name segment_types[] = {
    {"data", DATA}, {"inline", PAYLOAD}, {"raddr", RADDR}, {"atomic", ATOMIC}, {"raw", RAW}, {0}};

static const struct rd_name control_flags[] = {
    {"cq_update", MLX5_WQE_CTRL_CQ_UPDATE},
    {"solicited", MLX5_WQE_CTRL_SOLICITED},
    {"fence", MLX5_WQE_CTRL_FENCE},
    {"initiator_small_fence", MLX5_WQE_CTRL_INITIATOR_SMALL_FENCE},
    {0},
};

#define SEGMENT(X) \
    X(ENUM(segment_types), type, "Which kind of segment; by default data", .tag = true, \
      .always = true) \
    X(STRUCT(rd_sge), sge, "The local bytes that it points to", .when = "data", .required = true) \
    X(BYTES, data, \
      "Inline: the payload. Raw: whole segments of 16 bytes, as the device reads them", \
      .when = "inline raw", .required = true, .min = 1, .max = MAX_WQE) \
    X(U32, rkey, "Key of the peer's memory", .when = "raddr", .required = true, .hex = true) \
    X(HEX, remote_addr, "Address in it", .when = "raddr") \
    X(U64, swap_add, "What to swap in, or to add", .when = "atomic", .required = true) \
    X(U64, compare, "What to compare with", .when = "atomic")
RD_PARAMS(wqe_segment, SEGMENT);

#define POSTING(X) \
    RD_QP_TARGET(X) \
    X(ENUM(rd_wqe_opcodes), opcode, "What to do") \
    X(U8, raw_opcode, "The same as a number, for one that has no name here", .hex = true) \
    X(U8, opmod, "The opcode's modifier") \
    X(FLAGS(control_flags), fm_ce_se, "Fences and events", .initial = MLX5_WQE_CTRL_CQ_UPDATE) \
    X(U32, imm, "Immediate data, or the key that the opcode acts on") \
    X(LIST(STRUCT(wqe_segment)), segments, "What follows the control segment", \
      .max = MAX_SEGMENTS - 1) \
    X(U64, wr_id, "Comes back in the completion")
RD_PARAMS(wqe_posting, POSTING);

static int check_segment(struct rd_call *call, size_t index, bool is_on_worker)
{
    const struct wqe_segment *segment = &RD_PARAMS_OF(call, wqe_posting)->segments.items[index];
    g_autofree char *field = g_strdup_printf("segments[%zu]", index);

    if (segment->type == RAW && segment->data.length % SEGMENT_BYTES)
        return rd_fail_param(call->error, field, "\"%s\" must have a multiple of 16 bytes.", field);
    if (segment->type != DATA)
        return 0;
    if (!is_on_worker)
        return rd_sge_check(&segment->sge, field, call->error);

    int r = rd_sge_check_now(&segment->sge, field, call->error);

    /* The device takes a length of 0 for 2 GiB. */
    if (r == 0 && rd_sge_length(&segment->sge) == 0)
        return rd_fail_param(call->error, field, "\"%s\" has no bytes.", field);
    return r;
}

static int check_segments(struct rd_call *call, bool is_on_worker)
{
    const struct wqe_posting *p = RD_PARAMS_OF(call, wqe_posting);
    int r = 0;

    for (size_t i = 0; i < p->segments.count && r == 0; i++)
        r = check_segment(call, i, is_on_worker);
    return r;
}

static int check(struct rd_call *call)
{
    const struct wqe_posting *p = RD_PARAMS_OF(call, wqe_posting);
    int r = rd_need_builder(call, p->id, MLX5DV_QP_EX_WITH_RAW_WQE);

    if (r == 0 && p->has_opcode == p->has_raw_opcode)
        return rd_fail_param(call->error, "opcode", "Give either \"opcode\" or \"raw_opcode\".");
    return r < 0 ? r : check_segments(call, false);
}

#define APPEND(wqe, segment) g_byte_array_append(wqe, (const uint8_t *)&(segment), sizeof(segment))

static void append_pointer(GByteArray *wqe, const struct rd_sge *range)
{
    struct ibv_sge sge = rd_sge_convert(range);
    struct mlx5_wqe_data_seg pointer;

    mlx5dv_set_data_seg(&pointer, sge.length, sge.lkey, sge.addr);
    APPEND(wqe, pointer);
}

static void append_segment(GByteArray *wqe, const struct wqe_segment *segment)
{
    static const uint8_t padding[SEGMENT_BYTES];
    struct mlx5_wqe_raddr_seg remote = {htobe64(segment->remote_addr), htobe32(segment->rkey), 0};
    struct mlx5_wqe_atomic_seg atomic = {htobe64(segment->swap_add), htobe64(segment->compare)};
    struct mlx5_wqe_inl_data_seg header = {htobe32(MLX5_INLINE_SEG | segment->data.length)};

    if (segment->type == DATA)
        append_pointer(wqe, &segment->sge);
    else if (segment->type == RADDR)
        APPEND(wqe, remote);
    else if (segment->type == ATOMIC)
        APPEND(wqe, atomic);
    else if (segment->type == PAYLOAD)
        APPEND(wqe, header);
    if (segment->has_data)
        g_byte_array_append(wqe, segment->data.data, segment->data.length);
    g_byte_array_append(wqe, padding, -wqe->len % SEGMENT_BYTES);
}

/* The library fills in the index. A size that does not fit its field is refused afterwards. */
static GByteArray *build(const struct wqe_posting *p)
{
    const struct ibv_qp *qp = RD_HW_OF(p->id, ibv_qp);
    bool signals_all = RD_PARAMS_OF(p->id, rd_qp_params)->sq_sig_all;
    struct mlx5_wqe_ctrl_seg control = {0};
    GByteArray *wqe = APPEND(g_byte_array_new(), control);

    RD_EACH (segment, p->segments)
        append_segment(wqe, segment);
    mlx5dv_set_ctrl_seg((struct mlx5_wqe_ctrl_seg *)wqe->data, 0,
                        p->has_opcode ? p->opcode : p->raw_opcode, p->opmod, qp->qp_num,
                        p->fm_ce_se | (signals_all ? MLX5_WQE_CTRL_CQ_UPDATE : 0),
                        wqe->len / SEGMENT_BYTES, 0, htobe32(p->imm));
    return wqe;
}

/* The library counts requests, and so an entry beyond its share of the ring would overrun it. */
static int check_size(struct rd_call *call, size_t size)
{
    const struct rd_qp_state *state = RD_STATE_OF(call->object, rd_qp_state);
    struct mlx5dv_qp ring = {0};
    int r = rd_qp_check_ready_to_send(call->object, call->error);

    if (r == 0)
        r = rd_status(mlx5dv_init_obj(
            &(struct mlx5dv_obj){.qp = {RD_HW_OF(call->object, ibv_qp), &ring}}, MLX5DV_OBJ_QP));
    if (r != 0)
        return r;

    size_t share = (size_t)(ring.sq.wqe_cnt / state->cap.max_send_wr) * ring.sq.stride;
    size_t most = MIN(share, MAX_WQE);

    if (size <= most)
        return 0;
    rd_fail_param(call->error, "segments", "The entry has %zu bytes, and %s takes %zu.", size,
                  call->object->id, most);
    return rd_error_hint(call->error, "A larger \"cap.max_inline_data\" makes room for up to %d.",
                         MAX_WQE);
}

static int post(struct rd_call *call)
{
    const struct wqe_posting *p = RD_PARAMS_OF(call, wqe_posting);
    int r = check_segments(call, true);

    if (r < 0)
        return r;

    g_autoptr(GByteArray) wqe = build(p);

    r = check_size(call, wqe->len);
    if (r < 0)
        return r;

    struct mlx5dv_qp_ex *qp = rd_batch_start(call, p->id, 1, p->wr_id, 0);

    if (!qp)
        return -call->error->number;
    mlx5dv_wr_raw_wqe(qp, wqe->data);
    RD_RESULT_OF(call, rd_posted)->posted = 1;
    return rd_batch_complete(p->id);
}

static const struct rd_method methods[] = {
    {"qp.post_wqe", "Post a send queue entry, segment by segment (mlx5)", wqe_posting_record,
     rd_posted_record, .role = RD_ADMIN, .check = check, .run = post},
    {0},
};

RD_MODULE(raw_wqe, .methods = methods);
