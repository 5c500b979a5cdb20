/* SPDX-License-Identifier: MIT */
/* The dr_table kind: one stage of a domain's pipeline. */
#include "daemon/mlx5/steering/dr.h"

static int create(struct rd_call *call)
{
    const struct rd_dr_table_params *p = RD_PARAMS_OF(call, rd_dr_table_params);
    int r = p->level ? rd_need_sw_steering(call, p->domain) : 0;

    return r < 0 ? r
                 : RD_CREATED(
                       call, mlx5dv_dr_table,
                       mlx5dv_dr_table_create(RD_HW_OF(p->domain, mlx5dv_dr_domain), p->level));
}

static int destroy(struct rd_call *call)
{
    return rd_dr_abandoned(call)
               ? 0
               : rd_status(mlx5dv_dr_table_destroy(RD_HW_OF(call->object, mlx5dv_dr_table)));
}

static const struct rd_kind kind = {
    .name = "dr_table",
    .doc = "Table of direct rules: the kernel's at level 0, software-steered above (mlx5)",
    .params = rd_dr_table_params_record,
    .state = rd_empty_record,
    .role = RD_ADMIN,
    .create = create,
    .destroy = destroy,
};

RD_MODULE(dr_table, .kind = &kind);
