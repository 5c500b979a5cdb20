/* SPDX-License-Identifier: MIT */
/* The attributes that only an mlx5 CQ has. */
#pragma once

#include "daemon/verbs/cq.h"

extern const struct rd_name rd_cqe_compression_formats[], rd_mlx5_cq_flags[];

#define RD_MLX5_CQ(X) \
    X(U16, cqe_size, "On mlx5: size of an entry, 64 or 128", .unit = "bytes", .min = 64, \
      .max = 128) \
    X(ENUM(rd_cqe_compression_formats), cqe_comp_res_format, \
      "On mlx5: compress completions, keeping this of each; cq.poll cannot read such a CQ") \
    X(FLAGS(rd_mlx5_cq_flags), mlx5_flags, "Options of mlx5 devices")
RD_PARAMS(rd_mlx5_cq, RD_MLX5_CQ);

bool rd_mlx5_cq_is_wanted(const struct rd_mlx5_cq *wanted);
int rd_mlx5_cq_check(struct rd_call *call, const struct rd_mlx5_cq *wanted);

/* Makes the call's object an extended CQ. */
int rd_mlx5_cq_create(struct rd_call *call, struct ibv_cq_init_attr_ex *attr,
                      const struct rd_mlx5_cq *wanted);

/* On a worker: its number, and where its ring lies. */
struct mlx5dv_cq;
int rd_mlx5_cq_describe(const struct rd_object *object, struct mlx5dv_cq *cq);
