/* SPDX-License-Identifier: MIT */
/* The parameters of cq.create and qp.create that only the mlx5 provider takes. */
#pragma once

#include "daemon/core/kind.h"

#include <infiniband/mlx5dv.h>

#define RD_MKEY_BUILDERS \
    (MLX5DV_QP_EX_WITH_MR_INTERLEAVED | MLX5DV_QP_EX_WITH_MR_LIST | \
     MLX5DV_QP_EX_WITH_MKEY_CONFIGURE)

extern const struct rd_name rd_cqe_compression_formats[], rd_mlx5_cq_flags[];

#define RD_MLX5_CQ(X) \
    X(U16, cqe_size, "On mlx5: size of an entry, 64 or 128", .unit = "bytes", .min = 64, \
      .max = 128) \
    X(ENUM(rd_cqe_compression_formats), cqe_comp_res_format, \
      "On mlx5: compress completions, keeping this of each; cq.poll cannot read such a CQ") \
    X(FLAGS(rd_mlx5_cq_flags), mlx5_flags, "Options of mlx5 devices")
RD_PARAMS(rd_mlx5_cq, RD_MLX5_CQ);

bool rd_mlx5_cq_is_wanted(const struct rd_mlx5_cq *wanted);

/* These refuse them on any other device. */
int rd_mlx5_cq_check(struct rd_call *call, const struct rd_mlx5_cq *wanted);
int rd_mlx5_qp_check(struct rd_call *call);
