/* SPDX-License-Identifier: MIT */
/* What the dr_* kinds, which wrap libmlx5's direct rules, share. */
#pragma once

#include "daemon/mlx5/steering/steering.h"

#define RD_SOFTWARE_STEERING "software steering"

extern const struct rd_name rd_dr_domain_types[];

#define RD_DR_DOMAIN_PARAMS(X) \
    X(ENUM(rd_dr_domain_types), type, "Which traffic it steers; nic_rx by default", \
      .always = true, .column = true) \
    X(BOOL, allow_duplicate_rules, "Whether a matcher above level 0 takes the same match twice", \
      .initial = true, .modifiable = true) \
    X(BOOL, reclaim_device_memory, "Give device memory back as soon as it is unused", \
      .always = true, .modifiable = true)
RD_PARAMS(rd_dr_domain_params, RD_DR_DOMAIN_PARAMS);

#define RD_DR_DOMAIN_STATE(X) \
    X(BOOL, sw_steering, "Whether it can have tables above level 0", .column = true)
RD_RESULT(rd_dr_domain_state, RD_DR_DOMAIN_STATE);

#define RD_DR_TABLE_PARAMS(X) \
    X(REF(dr_domain), domain, "Its domain", .required = true, .column = true) \
    X(U32, level, "0 is the root, where packets start; they go on only to higher levels", \
      .always = true, .column = true)
RD_PARAMS(rd_dr_table_params, RD_DR_TABLE_PARAMS);

#define RD_DR_MATCHER_PARAMS(X) \
    X(REF(dr_table), table, "Its table", .required = true, .column = true) \
    X(U16, priority, "Its place in the table; 0 is tried first", .always = true, .column = true) \
    X(INLINE(rd_pattern), pattern, "") \
    X(BOOL, resizable, "Whether its hash table grows with its rules", .initial = true, \
      .modifiable = true) \
    X(U8, log_num_of_rules_hint, "Size its hash table for 2 to this power of rules", .max = 31, \
      .modifiable = true)
RD_PARAMS(rd_dr_matcher_params, RD_DR_MATCHER_PARAMS);

static inline const struct rd_dr_table_params *rd_dr_table(const struct rd_object *table)
{
    return RD_PARAMS_OF(table, rd_dr_table_params);
}

/* Whether the matcher's table is above level 0, and so steered by libmlx5 and not the kernel. */
static inline bool rd_dr_in_software(const struct rd_dr_matcher_params *matcher)
{
    return rd_dr_table(matcher->table)->level > 0;
}

enum mlx5dv_flow_table_type rd_dr_ft_type(const struct rd_object *domain);

/* On a worker. Refuses a domain that can have only a root table. */
int rd_need_sw_steering(struct rd_call *call, const struct rd_object *domain);

/*
 * For a destroy function: true if the device has gone and the object was left as it is. libmlx5
 * could free little of it by then, and may wait for ever for the device to take a write.
 */
bool rd_dr_abandoned(struct rd_call *call);
