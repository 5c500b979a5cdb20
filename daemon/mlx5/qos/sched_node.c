/* SPDX-License-Identifier: MIT */
/* The sched_node kind: the root or an inner node of a transmit scheduling tree. */
#include "daemon/mlx5/abandon.h"
#include "daemon/mlx5/qos/sched_devx.h"
#include "daemon/mlx5/region/membership.h"
#include "daemon/region/region_object_record.h"

#define PARAMS(X) \
    X(REF(sched_node), parent, "Node above it; a root has none", .nullable = true, .column = true) \
    X(REF(region), region, \
      "For a root: the region in whose context the tree lies, so that attachers' QPs can join") \
    X(INLINE(rd_sched_values), values, "")
RD_PARAMS(params, PARAMS);

static int check_params(struct rd_call *call)
{
    const struct params *p = RD_PARAMS_OF(call, params);

    if (p->parent && p->region)
        return rd_fail_param(call->error, "region",
                             "Only a root takes \"region\"; any other node lies where its parent "
                             "does.");
    return rd_sched_check(call, p->parent, &p->values);
}

static int check(struct rd_call *call)
{
    int r = check_params(call);

    return r < 0 ? r : rd_region_object_check_name(call);
}

static int create(struct rd_call *call)
{
    const struct params *p = RD_PARAMS_OF(call, params);
    struct mlx5dv_sched_attr attr = rd_sched_attr(p->parent, &p->values, NULL);
    /* The check could not tell, if the context has only just been opened. */
    int r = check_params(call);

    if (r < 0)
        return r;
    if (rd_sched_is_devx(call->context))
        return rd_sched_devx_create(call, p->parent, &p->values);
    r = RD_CREATED(call, mlx5dv_sched_node, mlx5dv_sched_node_create(call->verbs, &attr));
    return rd_sched_explain(call, r, &attr);
}

static int modify(struct rd_call *call)
{
    const struct params *p = RD_PARAMS_OF(call, params), *changes = RD_CHANGES_OF(call, params);
    struct mlx5dv_sched_attr attr = rd_sched_attr(p->parent, &p->values, &changes->values);

    if (rd_sched_is_devx(call->context))
        return rd_sched_devx_modify(call, p->parent, &p->values, &changes->values);

    int r =
        attr.flags
            ? rd_status(mlx5dv_sched_node_modify(RD_HW_OF(call->object, mlx5dv_sched_node), &attr))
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
        call, rd_status(mlx5dv_sched_node_destroy(RD_HW_OF(call->object, mlx5dv_sched_node))));
}

static const struct rd_kind kind = {
    .name = "sched_node",
    .doc = "Root or inner node of a transmit scheduling tree (mlx5)",
    .params = params_record,
    .state = rd_sched_state_record,
    RD_EXTRA(rd_sched_element),
    .needs = {&rd_mlx5_firmware, RD_SCHEDULING},
    .check = check,
    .create = create,
    .modify = modify,
    .destroy = destroy,
    .adopt = adopt,
    .check_unused = rd_members_check_none,
};

RD_MODULE(sched_node, .kind = &kind);
