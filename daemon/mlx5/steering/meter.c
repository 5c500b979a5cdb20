/* SPDX-License-Identifier: MIT */
/* Rounds a meter's rates and bursts to what the device can express. */
#include "daemon/mlx5/steering/meter.h"

#include <string.h>

static uint64_t distance(uint64_t a, uint64_t b)
{
    return a > b ? a - b : b - a;
}

static unsigned nearest_code(uint64_t wanted, uint64_t (*decode)(unsigned code))
{
    unsigned best = 0;

    for (unsigned code = 1; code < 1U << prm_width(PRM_METER_CIR); code++) {
        if (distance(decode(code), wanted) < distance(decode(best), wanted))
            best = code;
    }
    return best;
}

static unsigned rate_code(uint32_t kbits)
{
    return nearest_code(kbits * UINT64_C(1000), prm_meter_bits_per_second);
}

static uint32_t rate_of(const uint8_t *parameters, prm_field field)
{
    return (prm_meter_bits_per_second(prm_get(parameters, field)) + 500) / 1000;
}

int rd_check_meter(const struct rd_meter *meter, struct rd_error *error)
{
    if (meter->has_raw_parameters &&
        (meter->has_cir || meter->has_cbs || meter->has_eir || meter->has_ebs))
        return rd_fail_param(error, "raw_parameters",
                             "A meter has either \"raw_parameters\" or named rates and bursts.");
    if (!meter->has_raw_parameters && !(meter->has_cir && meter->has_cbs))
        return rd_fail_param(error, meter->has_cir ? "cbs" : "cir",
                             "A meter needs \"cir\" and \"cbs\", or \"raw_parameters\".");
    return 0;
}

static void write_parameters(const struct rd_meter *meter, uint8_t *parameters)
{
    prm_set(parameters, PRM_METER_VALID, 1);
    prm_set(parameters, PRM_METER_BUCKET_OVERFLOW, 1);
    prm_set(parameters, PRM_METER_START_COLOR, PRM_METER_GREEN);
    prm_set(parameters, PRM_METER_CIR, rate_code(meter->cir));
    prm_set(parameters, PRM_METER_CBS, nearest_code(meter->cbs, prm_meter_bytes));
    prm_set(parameters, PRM_METER_EIR, rate_code(meter->eir));
    prm_set(parameters, PRM_METER_EBS, nearest_code(meter->ebs, prm_meter_bytes));
}

struct mlx5dv_dr_flow_meter_attr rd_meter_attr(const struct rd_meter *meter,
                                               struct mlx5dv_dr_table *next_table,
                                               uint8_t parameters[PRM_METER_PARAMETER_BYTES])
{
    memset(parameters, 0, PRM_METER_PARAMETER_BYTES);
    if (meter->has_raw_parameters)
        memcpy(parameters, meter->raw_parameters.data, meter->raw_parameters.length);
    else
        write_parameters(meter, parameters);
    return (struct mlx5dv_dr_flow_meter_attr){
        .next_table = next_table,
        .active = meter->active,
        .reg_c_index = meter->reg_c_index,
        .flow_meter_parameter_sz = PRM_METER_PARAMETER_BYTES,
        .flow_meter_parameter = parameters,
    };
}

uint64_t rd_meter_selection(const struct rd_meter *changes)
{
    bool all = changes->has_raw_parameters;

    return (changes->has_active ? PRM_METER_SELECT_ACTIVE : 0) |
           (all || changes->has_cbs ? PRM_METER_SELECT_CBS : 0) |
           (all || changes->has_cir ? PRM_METER_SELECT_CIR : 0) |
           (all || changes->has_ebs ? PRM_METER_SELECT_EBS : 0) |
           (all || changes->has_eir ? PRM_METER_SELECT_EIR : 0);
}

struct rd_meter_rates rd_meter_rates(const uint8_t parameters[PRM_METER_PARAMETER_BYTES])
{
    return (struct rd_meter_rates){
        .cir = rate_of(parameters, PRM_METER_CIR),
        .cbs = prm_meter_bytes(prm_get(parameters, PRM_METER_CBS)),
        .eir = rate_of(parameters, PRM_METER_EIR),
        .ebs = prm_meter_bytes(prm_get(parameters, PRM_METER_EBS)),
    };
}
