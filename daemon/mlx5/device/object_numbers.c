/* SPDX-License-Identifier: MIT */
/* mlx5.query_object: the numbers by which the hardware knows a PD, CQ, QP or SRQ. */
#include "daemon/mlx5/queues/creation.h"
#include "daemon/mlx5/support.h"

#include <string.h>

#define TARGET(X) X(REF(any), id, "Id or name of a PD, CQ, QP or SRQ", .required = true)
RD_PARAMS(mlx5_object_query, TARGET);

#define RING(X) \
    X(U32, wqe_cnt, "Entries") \
    X(U32, stride, "Size of one", .unit = "bytes")
RD_RESULT(mlx5_ring, RING);

#define NUMBERS(X) \
    X(U32, pdn, "Number of a PD", .optional = true) \
    X(U32, cqn, "Number of a CQ", .optional = true) \
    X(U32, cqe_cnt, "Its entries", .optional = true) \
    X(U32, cqe_size, "Size of one", .unit = "bytes", .optional = true) \
    X(U32, srqn, "Number of an SRQ", .optional = true) \
    X(U32, stride, "Size of one of its entries", .unit = "bytes", .optional = true) \
    X(U32, qpn, "Number of a QP", .optional = true) \
    X(STRUCT(mlx5_ring), sq, "Its send queue", .optional = true) \
    X(STRUCT(mlx5_ring), rq, "Its receive queue", .optional = true) \
    X(U32, bf_size, "Size of its BlueFlame buffer", .unit = "bytes", .optional = true) \
    X(U32, sqn, "Number of a raw-packet QP's send queue", .optional = true) \
    X(U32, rqn, "Number of its receive queue", .optional = true) \
    X(U32, tisn, "Number of its sending interface", .optional = true) \
    X(U32, tirn, "Number of its receiving interface", .optional = true) \
    X(HEX, tir_icm_addr, "Steering address of that interface", .optional = true)
RD_RESULT(mlx5_object, NUMBERS);

static int describe_pd(const struct rd_object *object, struct mlx5_object *result)
{
    struct mlx5dv_pd pd = {0};
    int r =
        mlx5dv_init_obj(&(struct mlx5dv_obj){.pd = {RD_HW_OF(object, ibv_pd), &pd}}, MLX5DV_OBJ_PD);

    RD_SET(result, pdn, pd.pdn);
    return r;
}

static int describe_cq(const struct rd_object *object, struct mlx5_object *result)
{
    struct mlx5dv_cq cq;
    int r = rd_mlx5_cq_describe(object, &cq);

    RD_SET(result, cqn, cq.cqn);
    RD_SET(result, cqe_cnt, cq.cqe_cnt);
    RD_SET(result, cqe_size, cq.cqe_size);
    return r;
}

static int describe_srq(const struct rd_object *object, struct mlx5_object *result)
{
    struct mlx5dv_srq srq = {.comp_mask = MLX5DV_SRQ_MASK_SRQN};
    int r = mlx5dv_init_obj(&(struct mlx5dv_obj){.srq = {RD_HW_OF(object, ibv_srq), &srq}},
                            MLX5DV_OBJ_SRQ);

    RD_SET(result, srqn, srq.srqn);
    RD_SET(result, stride, srq.stride);
    return r;
}

/* DC targets and RSS QPs have no doorbell, and libmlx5 follows the null pointer to it. */
static bool has_doorbell(const struct rd_object *object)
{
    const struct ibv_qp *qp = RD_HW_OF(object, ibv_qp);

    return qp->send_cq && rd_qp_type(object) != RD_QPT_DCT;
}

/* The kernel reports these only to a context with DevX, and 0 stands for none. */
static void describe_raw_qp(const struct mlx5dv_qp *qp, struct mlx5_object *result)
{
    result->has_sqn = (result->sqn = qp->sqn) != 0;
    result->has_rqn = (result->rqn = qp->rqn) != 0;
    result->has_tir_icm_addr = (result->tir_icm_addr = qp->tir_icm_addr) != 0;
    result->tisn = qp->tisn;
    result->has_tisn = result->has_sqn;
    result->tirn = qp->tirn;
    result->has_tirn = result->has_rqn;
}

static int describe_qp(const struct rd_object *object, struct mlx5_object *result)
{
    struct ibv_qp *verbs = RD_HW_OF(object, ibv_qp);
    struct mlx5dv_qp qp = {.comp_mask =
                               MLX5DV_QP_MASK_RAW_QP_HANDLES | MLX5DV_QP_MASK_RAW_QP_TIR_ADDR};

    RD_SET(result, qpn, verbs->qp_num);
    if (!has_doorbell(object))
        return 0;

    int r = mlx5dv_init_obj(&(struct mlx5dv_obj){.qp = {verbs, &qp}}, MLX5DV_OBJ_QP);

    result->sq = (struct mlx5_ring){.wqe_cnt = qp.sq.wqe_cnt, .stride = qp.sq.stride};
    result->has_sq = qp.sq.wqe_cnt > 0;
    result->rq = (struct mlx5_ring){.wqe_cnt = qp.rq.wqe_cnt, .stride = qp.rq.stride};
    result->has_rq = qp.rq.wqe_cnt > 0;
    RD_SET(result, bf_size, qp.bf.size);
    describe_raw_qp(&qp, result);
    return r;
}

static int check(struct rd_call *call)
{
    static const char *const kinds[] = {"pd", "cq", "qp", "srq", NULL};

    if (!g_strv_contains(kinds, call->object->kind->name))
        return rd_fail_param(call->error, "id", "\"id\" must be a pd, cq, qp or srq, and not %s.",
                             call->object->id);
    return 0;
}

static int query(struct rd_call *call)
{
    const struct rd_object *object = call->object;
    struct mlx5_object *result = RD_RESULT_OF(call, mlx5_object);

    if (g_str_equal(object->kind->name, "pd"))
        return rd_status(describe_pd(object, result));
    if (g_str_equal(object->kind->name, "cq"))
        return describe_cq(object, result);
    if (g_str_equal(object->kind->name, "qp"))
        return rd_status(describe_qp(object, result));
    return rd_status(describe_srq(object, result));
}

static const struct rd_method methods[] = {
    {"mlx5.query_object", "Show the hardware's numbers and sizes behind a PD, CQ, QP or SRQ",
     mlx5_object_query_record, mlx5_object_record, .effect = RD_READS, .check = check, .run = query,
     .needs = {&rd_mlx5_firmware, "mlx5 hardware numbers"}},
    {0},
};

RD_MODULE(object_numbers, .methods = methods);
