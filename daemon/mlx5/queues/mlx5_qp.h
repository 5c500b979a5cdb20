/* SPDX-License-Identifier: MIT */
/* Creating a QP on an mlx5 device. */
#pragma once

#include "daemon/verbs/qp.h"

/* In qp.create: refuses what only mlx5 has on any other device. */
int rd_mlx5_qp_check(struct rd_call *call);

/* On a worker: refuses streams beyond what the device has. */
int rd_need_dci_streams(struct rd_call *call, const struct rd_dci_streams *streams);

/* On a worker: refuses the memcpy builder if the device lacks it. */
int rd_need_memcpy(struct rd_call *call);

/* As ibv_create_qp_ex(). */
struct ibv_qp *rd_mlx5_qp_create(const struct rd_call *call, struct ibv_qp_init_attr_ex *attr);
