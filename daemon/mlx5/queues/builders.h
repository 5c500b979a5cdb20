/* SPDX-License-Identifier: MIT */
/* Posting through libmlx5's own request builders, which trust their caller entirely. */
#pragma once

#include "daemon/mlx5/support.h"
#include "daemon/verbs/qp.h"

bool rd_qp_has_builder(const struct rd_object *qp, uint64_t builder);

/* EOPNOTSUPP unless the QP was created with it. */
int rd_need_builder(struct rd_call *call, const struct rd_object *qp, uint64_t builder);

/* Whether a DC initiator, or an RC QP with any mlx5 builder, can take so many more requests. */
bool rd_qp_has_room(struct ibv_qp_ex *qp, size_t requests);

/* Opens a batch of so many requests, which must be completed; or sets the error and gives NULL. */
struct mlx5dv_qp_ex *rd_batch_start(struct rd_call *call, const struct rd_object *qp,
                                    size_t requests, uint64_t wr_id, unsigned send_flags);
int rd_batch_complete(const struct rd_object *qp);
