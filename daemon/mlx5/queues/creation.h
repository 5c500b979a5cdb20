/* SPDX-License-Identifier: MIT */
/* What mlx5 does its own way for the standard queues. See rd_verbs_ops. */
#pragma once

#include "daemon/verbs/cq.h"
#include "daemon/verbs/mlx5_params.h"
#include "daemon/verbs/qp.h"

int rd_mlx5_qp_create(struct rd_call *call, struct ibv_qp_init_attr_ex *attr);
int rd_mlx5_cq_create(struct rd_call *call, struct ibv_cq_init_attr_ex *attr,
                      const struct rd_mlx5_cq *wanted);
int rd_mlx5_wq_has_failed(const struct rd_object *wq);

/* On a worker: its number, and where its ring lies. */
int rd_mlx5_cq_describe(const struct rd_object *object, struct mlx5dv_cq *cq);

/* On a worker: refuses streams beyond what the device has. */
int rd_need_dci_streams(struct rd_call *call, const struct rd_dci_streams *streams);
