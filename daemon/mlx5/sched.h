/* SPDX-License-Identifier: MIT */
/* What the sched_node and sched_leaf kinds share. */
#pragma once

#include "daemon/mlx5/support.h"

#define RD_SCHED_VALUES(X) \
    X(U32, bw_share, "Weight among its siblings; 0: the device's default", .modifiable = true, \
      .always = true, .column = true) \
    X(RATE, max_avg_bw, "Cap on its average rate; 0: none", .unit = "Mbit/s", .modifiable = true, \
      .always = true, .column = true)
RD_PARAMS(rd_sched_values, RD_SCHED_VALUES);

/* Refuses a context that cannot schedule, and values on a root, whose `parent` is NULL. */
int rd_sched_check(struct rd_call *call, const struct rd_object *parent,
                   const struct rd_sched_values *values);

/* What to create an element with, or, if `changes` is not NULL, what to modify it with. */
struct mlx5dv_sched_attr rd_sched_attr(const struct rd_object *parent,
                                       const struct rd_sched_values *values,
                                       const struct rd_sched_values *changes);

/* Passes on the result of a call with `attr`, naming the capability if one is missing. */
int rd_sched_explain(struct rd_call *call, int r, const struct mlx5dv_sched_attr *attr);
