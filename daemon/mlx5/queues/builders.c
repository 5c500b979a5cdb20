/* SPDX-License-Identifier: MIT */
/* Checks that must come before a call of libmlx5's request builders. */
#include "daemon/mlx5/queues/builders.h"

bool rd_qp_has_builder(const struct rd_object *qp, uint64_t builder)
{
    return RD_PARAMS_OF(qp, rd_qp_params)->mlx5_send_ops_flags & builder;
}

int rd_need_builder(struct rd_call *call, const struct rd_object *qp, uint64_t builder)
{
    const char *name = rd_name_of(rd_qp_mlx5_builders, builder);

    if (rd_qp_has_builder(qp, builder))
        return 0;
    rd_fail(call->error, EOPNOTSUPP, "%s does not have the %s builder.", qp->id, name);
    return rd_error_hint(call->error, "Create a QP with \"mlx5_send_ops_flags\": [\"%s\"].", name);
}

/*
 * When the queue is full, libmlx5 notes ENOMEM but lets most builders and all setters write on,
 * over the last request that was posted. So this asks first, with a batch that always fails: bare
 * sends, which write nothing if there is no room, then an empty copy. The first error is the one
 * reported.
 */
bool rd_qp_has_room(struct ibv_qp_ex *qp, size_t requests)
{
    ibv_wr_start(qp);
    for (size_t i = 0; i < requests; i++)
        ibv_wr_send(qp);
    mlx5dv_wr_memcpy(mlx5dv_qp_ex_from_ibv_qp_ex(qp), 0, 0, 0, 0, 0);
    return ibv_wr_complete(qp) != ENOMEM;
}

struct mlx5dv_qp_ex *rd_batch_start(struct rd_call *call, const struct rd_object *qp,
                                    size_t requests, uint64_t wr_id, unsigned send_flags)
{
    struct ibv_qp_ex *extended = ibv_qp_to_qp_ex(RD_HW_OF(qp, ibv_qp));

    if (rd_qp_check_ready_to_send(qp, call->error) < 0)
        return NULL;
    if (!rd_qp_has_room(extended, requests)) {
        rd_qp_refuse_full(qp, requests, call->error);
        return NULL;
    }
    ibv_wr_start(extended);
    extended->wr_id = wr_id;
    extended->wr_flags = send_flags;
    return mlx5dv_qp_ex_from_ibv_qp_ex(extended);
}

int rd_batch_complete(const struct rd_object *qp)
{
    return rd_status(ibv_wr_complete(ibv_qp_to_qp_ex(RD_HW_OF(qp, ibv_qp))));
}
