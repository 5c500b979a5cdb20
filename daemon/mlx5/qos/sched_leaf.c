/* SPDX-License-Identifier: MIT */
/* The sched_leaf kind: a group of QPs in a transmit scheduling tree. */
#include "daemon/mlx5/abandon.h"
#include "daemon/mlx5/qos/sched_devx.h"
#include "daemon/mlx5/region/membership.h"
#include "daemon/region/region_object_record.h"

#define PARAMS(X) \
    X(REF(sched_node), parent, "Node above it", .required = true, .column = true) \
    X(INLINE(rd_sched_values), values, "")
RD_PARAMS(params, PARAMS);

static int create(struct rd_call *call)
{
    const struct params *p = RD_PARAMS_OF(call, params);
    struct mlx5dv_sched_attr attr = rd_sched_attr(p->parent, &p->values, NULL);

    if (rd_sched_is_devx(call->context))
        return rd_sched_devx_create(call, p->parent, &p->values);
    return rd_sched_explain(
        call, RD_CREATED(call, mlx5dv_sched_leaf, mlx5dv_sched_leaf_create(call->verbs, &attr)),
        &attr);
}

static int modify(struct rd_call *call)
{
    const struct params *p = RD_PARAMS_OF(call, params), *changes = RD_CHANGES_OF(call, params);
    struct mlx5dv_sched_attr attr = rd_sched_attr(p->parent, &p->values, &changes->values);

    if (rd_sched_is_devx(call->context))
        return rd_sched_devx_modify(call, p->parent, &p->values, &changes->values);

    int r =
        attr.flags
            ? rd_status(mlx5dv_sched_leaf_modify(RD_HW_OF(call->object, mlx5dv_sched_leaf), &attr))
            : 0;

    return rd_sched_explain(call, r, &attr);
}

static int adopt(struct rd_call *call)
{
    const struct params *p = RD_PARAMS_OF(call, params);

    return rd_sched_devx_adopt(call, p->parent, &p->values);
}

static int destroy(struct rd_call *call)
{
    if (rd_sched_is_devx(call->context))
        return rd_sched_devx_destroy(call);
    return rd_mlx5_destroyed(
        call, rd_status(mlx5dv_sched_leaf_destroy(RD_HW_OF(call->object, mlx5dv_sched_leaf))));
}

/* It needs no check of the device: that has been made for its parent. */
const struct rd_kind rd_sched_leaf_kind = {
    .name = "sched_leaf",
    .doc = "Leaf of a transmit scheduling tree, which QPs join (mlx5)",
    .params = params_record,
    .state = rd_sched_state_record,
    RD_EXTRA(rd_sched_element),
    .needs = {&rd_mlx5_firmware, RD_SCHEDULING},
    .check = rd_region_object_check_name,
    .create = create,
    .modify = modify,
    .destroy = destroy,
    .adopt = adopt,
    .check_unused = rd_members_check_none,
};

RD_MODULE(sched_leaf, .kind = &rd_sched_leaf_kind);
