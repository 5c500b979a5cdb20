/* SPDX-License-Identifier: MIT */
/* What the kernel's mlx5 flows and the direct rules have in common. */
#pragma once

#include "daemon/mlx5/steering/rewrite.h"

#define RD_STEERING "mlx5 flow steering"

/* The device has 10 bits for the size. */
#define RD_MAX_REFORMAT_BYTES 1023

extern const struct rd_name rd_flow_table_types[], rd_reformat_types[];

#define RD_REFORMAT(X) \
    X(ENUM(rd_reformat_types), reformat_type, "Which tunnel header to add or remove", \
      .when = "packet_reformat", .required = true) \
    X(BYTES, data, "The headers to put in front, for all but l2_tunnel_to_l2", \
      .when = "packet_reformat", .min = 1, .max = RD_MAX_REFORMAT_BYTES)
RD_PARAMS(rd_reformat, RD_REFORMAT);

#define RD_FT_TYPE(X) \
    X(ENUM(rd_flow_table_types), ft_type, "Which traffic it is for; nic_rx by default", \
      .always = true, .column = true)

#define RD_FLOW_MATCHER_PARAMS(X) \
    RD_FT_TYPE(X) \
    X(U16, priority, "Its place among the matchers; 0 is tried first", .always = true, \
      .column = true) \
    X(INLINE(rd_pattern), pattern, "")
RD_PARAMS(rd_flow_matcher_params, RD_FLOW_MATCHER_PARAMS);

enum rd_flow_action_type {
    RD_FLOW_REFORMAT,
    RD_FLOW_MODIFY_HEADER
};
extern const struct rd_name rd_flow_action_types[];

#define RD_FLOW_ACTION_PARAMS(X) \
    X(ENUM(rd_flow_action_types), type, "What it does", .tag = true, .required = true, \
      .column = true) \
    RD_FT_TYPE(X) \
    X(INLINE(rd_reformat), reformat, "") \
    X(INLINE(rd_rewrite), rewrite, "")
RD_PARAMS(rd_flow_action_params, RD_FLOW_ACTION_PARAMS);

bool rd_reformat_adds_tunnel(const struct rd_reformat *reformat);
int rd_check_reformat(const struct rd_reformat *reformat, enum mlx5dv_flow_table_type ft_type,
                      struct rd_error *error);

/* Refuses a QP that is not raw-packet. Accepts NULL. */
int rd_check_steering_qp(const struct rd_object *qp, struct rd_error *error);

/* Passes on what creating a matcher or a rule in the kernel gave, with the likely reasons. */
int rd_explain_root_matcher(struct rd_call *call, int r);
int rd_explain_root_rule(struct rd_call *call, int r);
