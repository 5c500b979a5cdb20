/* SPDX-License-Identifier: MIT */
/* A flow meter's rates and bursts, which the device takes as mantissas and exponents. */
#pragma once

#include "common/prm/match.h"
#include "daemon/mlx5/support.h"

#define RD_MAX_METER_RATE 2040000000 /* kbit/s */
#define RD_MAX_METER_BURST ((uint64_t)PRM_METER_MAX_MANTISSA << PRM_METER_MAX_EXPONENT)

#define RD_METER(X) \
    X(BOOL, active, "Whether it meters", .when = "flow_meter", .initial = true, \
      .modifiable = true) \
    X(U8, reg_c_index, "Register C that gets the packet's colour", .when = "flow_meter", \
      .required = true, .max = 7) \
    X(RATE, cir, "Committed rate", .unit = "kbit/s", .when = "flow_meter", \
      .max = RD_MAX_METER_RATE, .modifiable = true) \
    X(SIZE, cbs, "Committed burst", .when = "flow_meter", .max = RD_MAX_METER_BURST, \
      .modifiable = true) \
    X(RATE, eir, "Excess rate", .unit = "kbit/s", .when = "flow_meter", .max = RD_MAX_METER_RATE, \
      .modifiable = true) \
    X(SIZE, ebs, "Excess burst", .when = "flow_meter", .max = RD_MAX_METER_BURST, \
      .modifiable = true) \
    X(BYTES, raw_parameters, "In place of the rates and bursts: the device's own layout", \
      .when = "flow_meter", .min = 4, .max = PRM_METER_PARAMETER_BYTES, .modifiable = true)
RD_PARAMS(rd_meter, RD_METER);

#define RD_METER_RATES(X) \
    X(RATE, cir, "Committed rate", .unit = "kbit/s") \
    X(SIZE, cbs, "Committed burst") \
    X(RATE, eir, "Excess rate", .unit = "kbit/s") \
    X(SIZE, ebs, "Excess burst")
RD_RESULT(rd_meter_rates, RD_METER_RATES);

int rd_check_meter(const struct rd_meter *meter, struct rd_error *error);

/* Fills in `parameters`, which the attributes point to. */
struct mlx5dv_dr_flow_meter_attr rd_meter_attr(const struct rd_meter *meter,
                                               struct mlx5dv_dr_table *next_table,
                                               uint8_t parameters[PRM_METER_PARAMETER_BYTES]);

/* The modify_field_select for these changes, in host order. */
uint64_t rd_meter_selection(const struct rd_meter *changes);

struct rd_meter_rates rd_meter_rates(const uint8_t parameters[PRM_METER_PARAMETER_BYTES]);
