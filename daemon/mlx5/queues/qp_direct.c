/* SPDX-License-Identifier: MIT */
/* qp.post_memcpy and qp.cancel_send. */
#include "common/prm/qp.h"
#include "daemon/mlx5/exchange.h"
#include "daemon/mlx5/queues/builders.h"
#include "daemon/verbs/work.h"

#include <endian.h>

static const struct rd_name copy_flags[] = {
    {"fence", IBV_SEND_FENCE}, {"signaled", IBV_SEND_SIGNALED}, {0}};

#define COPYING(X) \
    RD_QP_TARGET(X) \
    X(STRUCT(rd_sge), src, "The bytes to copy", .required = true) \
    X(STRUCT(rd_sge), dest, "Where they go; it must be at least as long", .required = true) \
    X(U64, wr_id, "Comes back in the completion") \
    X(FLAGS(copy_flags), send_flags, "Options", .initial = IBV_SEND_SIGNALED)
RD_PARAMS(qp_copying, COPYING);

#define CANCELLING(X) \
    RD_QP_TARGET(X) \
    X(U64, wr_id, "The id that the requests were given", .required = true)
RD_PARAMS(qp_cancelling, CANCELLING);

#define CANCELLED(X) X(U32, cancelled, "How many requests will now do nothing but complete")
RD_RESULT(qp_cancelled, CANCELLED);

static int check_copy(struct rd_call *call)
{
    const struct qp_copying *p = RD_PARAMS_OF(call, qp_copying);
    int r = rd_need_builder(call, p->id, MLX5DV_QP_EX_WITH_MEMCPY);

    if (r == 0)
        r = rd_sge_check(&p->src, "src", call->error);
    return r < 0 ? r : rd_sge_check(&p->dest, "dest", call->error);
}

static int check_copy_fits(struct rd_call *call)
{
    const struct qp_copying *p = RD_PARAMS_OF(call, qp_copying);
    struct mlx5dv_context device;
    int r = rd_sge_check_now(&p->src, "src", call->error);

    if (r == 0)
        r = rd_sge_check_now(&p->dest, "dest", call->error);
    if (r == 0)
        r = rd_query_offloads(call, "DMA memcpy", &device);
    if (r != 0)
        return r;
    if (rd_sge_length(&p->src) == 0)
        return rd_fail_param(call->error, "src", "\"src\" has no bytes to copy.");
    if (rd_sge_length(&p->src) > rd_sge_length(&p->dest))
        return rd_fail_param(call->error, "dest", "\"dest\" is shorter than \"src\".");
    return rd_check_limit(call, "src.length", rd_sge_length(&p->src), "max_wr_memcpy_length",
                          device.max_wr_memcpy_length);
}

static int copy(struct rd_call *call)
{
    const struct qp_copying *p = RD_PARAMS_OF(call, qp_copying);
    int r = check_copy_fits(call);

    if (r < 0)
        return r;

    struct ibv_sge src = rd_sge_convert(&p->src), dest = rd_sge_convert(&p->dest);
    struct mlx5dv_qp_ex *qp = rd_batch_start(call, p->id, 1, p->wr_id, p->send_flags);

    if (!qp)
        return -call->error->number;
    mlx5dv_wr_memcpy(qp, dest.lkey, dest.addr, src.lkey, src.addr, src.length);
    RD_RESULT_OF(call, rd_posted)->posted = 1;
    return rd_batch_complete(p->id);
}

static int check_cancel(struct rd_call *call)
{
    const struct rd_qp_params *qp = RD_PARAMS_OF(call->object, rd_qp_params);

    if (qp->mlx5_create_flags & MLX5DV_QP_CREATE_SIG_PIPELINING && qp->mlx5_send_ops_flags)
        return rd_need_devx(call, "cancelling sends");
    rd_fail(call->error, EOPNOTSUPP, "%s does not have signature pipelining.", call->object->id);
    return rd_error_hint(call->error,
                         "Create a QP with sig_pipelining in \"mlx5_create_flags\" and "
                         "mkey_configure in \"mlx5_send_ops_flags\".");
}

/* 1 if requests wait in the queue, 0 if none does, or a negative errno. */
static int has_waiting_requests(struct rd_call *call)
{
    struct ibv_qp *qp = RD_HW_OF(call->object, ibv_qp);
    struct mlx5dv_qp ring = {0};
    g_auto(rd_exchange) exchange =
        rd_exchange_new(PRM_OP_QUERY_QP, PRM_HEADER_BYTES, PRM_QUERY_QP_OUT_BYTES);

    prm_set(exchange.in.data, PRM_IN_NUMBER, qp->qp_num);

    int r = rd_exchange_send(call, &exchange, false);

    if (r == 0)
        r = rd_status(mlx5dv_init_obj(&(struct mlx5dv_obj){.qp = {qp, &ring}}, MLX5DV_OBJ_QP));
    if (r != 0)
        return r;
    return prm_get(exchange.out.data, PRM_QP(PRM_QPC_SEND_HEAD)) !=
           (uint16_t)be32toh(ring.dbrec[MLX5_SND_DBR]);
}

static int cancel(struct rd_call *call)
{
    const struct qp_cancelling *p = RD_PARAMS_OF(call, qp_cancelling);
    const struct rd_qp_state *state = RD_STATE_OF(p->id, rd_qp_state);
    int r = rd_qp_refresh_state(p->id);

    if (r == 0 && state->qp_state != IBV_QPS_SQD)
        return rd_fail(call->error, EINVAL, "%s is in state %s, and cancels sends only in sqd.",
                       p->id->id, rd_name_of(rd_qp_states, state->qp_state));
    /* libmlx5 cannot tell that a queue is empty once it has wrapped, and may search for ever. */
    if (r == 0)
        r = has_waiting_requests(call);
    if (r > 0)
        r = mlx5dv_qp_cancel_posted_send_wrs(
            mlx5dv_qp_ex_from_ibv_qp_ex(ibv_qp_to_qp_ex(RD_HW_OF(p->id, ibv_qp))), p->wr_id);
    RD_RESULT_OF(call, qp_cancelled)->cancelled = MAX(r, 0);
    return MIN(r, 0);
}

static const struct rd_method methods[] = {
    {"qp.post_memcpy", "Have the device copy bytes between local keys (mlx5)", qp_copying_record,
     rd_posted_record, .check = check_copy, .run = copy},
    {"qp.cancel_send", "Cancel requests that wait in a QP that a bad signature has stopped (mlx5)",
     qp_cancelling_record, qp_cancelled_record, .check = check_cancel, .run = cancel},
    {0},
};

RD_MODULE(qp_direct, .methods = methods);
