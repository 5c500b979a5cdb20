/* SPDX-License-Identifier: MIT */
/* What the sched_node and sched_leaf kinds share. */
#pragma once

#include "daemon/mlx5/support.h"

#define RD_SCHEDULING "transmit scheduling"

#define RD_SCHED_VALUES(X) \
    X(U32, bw_share, "Weight among its siblings; 0: the device's default", .modifiable = true, \
      .always = true, .column = true) \
    X(RATE, max_avg_bw, "Cap on its average rate; 0: none", .unit = "Mbit/s", .modifiable = true, \
      .always = true, .column = true)
RD_PARAMS(rd_sched_values, RD_SCHED_VALUES);

#define RD_SCHED_STATE(X) \
    X(U32, element_id, "The device's id for it, where libmlx5 does not hide that", .optional = true)
RD_RESULT(rd_sched_state, RD_SCHED_STATE);

struct rd_sched_caps {
    unsigned int values; /* the PRM_SCHED_SELECT bits that the device takes */
    bool has_qps;
};

/* The `extra` of either kind, for one made through DevX. */
struct rd_sched_element {
    struct rd_sched_caps caps;
    struct rd_sched_values values; /* what the device last accepted */
};

extern const struct rd_kind rd_sched_leaf_kind;

/* 0 for NULL, as in commands. */
static inline uint32_t rd_sched_element_id(const struct rd_object *element)
{
    return element ? RD_STATE_OF(element, rd_sched_state)->element_id : 0;
}

/* What to create an element with, or, if `changes` is not NULL, what to modify it with. */
struct mlx5dv_sched_attr rd_sched_attr(const struct rd_object *parent,
                                       const struct rd_sched_values *values,
                                       const struct rd_sched_values *changes);

/* EOPNOTSUPP for the weight or else the cap. */
int rd_sched_refuse_value(struct rd_call *call, bool is_weight);
