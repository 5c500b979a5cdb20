/* SPDX-License-Identifier: MIT */
/* The sched_node and sched_leaf kinds, which make up a transmit scheduling tree. */
#include "daemon/mlx5/qos/sched.h"

#include "daemon/mlx5/abandon.h"
#include "daemon/mlx5/qos/sched_devx.h"
#include "daemon/mlx5/region/membership.h"
#include "daemon/region/region_object_record.h"

#define WEIGHT MLX5DV_SCHED_ELEM_ATTR_FLAGS_BW_SHARE
#define CAP MLX5DV_SCHED_ELEM_ATTR_FLAGS_MAX_AVG_BW

#define NODE(X) \
    X(REF(sched_node), parent, "Node above it; a root has none", .nullable = true, .column = true) \
    X(REF(region), region, \
      "For a root: the region in whose context the tree lies, so that attachers' QPs can join") \
    X(INLINE(rd_sched_values), values, "")
RD_PARAMS(node, NODE);

#define LEAF(X) \
    X(REF(sched_node), parent, "Node above it", .required = true, .column = true) \
    X(INLINE(rd_sched_values), values, "")
RD_PARAMS(leaf, LEAF);

static bool is_leaf(const struct rd_call *call)
{
    return call->object->kind == &rd_sched_leaf_kind;
}

static const struct rd_object *parent_of(const struct rd_call *call)
{
    return is_leaf(call) ? RD_PARAMS_OF(call, leaf)->parent : RD_PARAMS_OF(call, node)->parent;
}

static const struct rd_sched_values *values_of(const struct rd_call *call)
{
    return is_leaf(call) ? &RD_PARAMS_OF(call, leaf)->values : &RD_PARAMS_OF(call, node)->values;
}

static int check_node(struct rd_call *call)
{
    const struct node *p = RD_PARAMS_OF(call, node);
    const char *field = p->values.bw_share ? "bw_share" : "max_avg_bw";

    if (p->parent && p->region)
        return rd_fail_param(
            call->error, "region",
            "Only a root takes \"region\"; any other node lies where its parent does.");
    int r = rd_need_devx(call, RD_SCHEDULING);
    if (r < 0)
        return r;
    if (p->parent || (!p->values.bw_share && !p->values.max_avg_bw))
        return rd_region_object_check_name(call);
    rd_fail_param(call->error, field, "A root stands for the whole link, and takes no \"%s\".",
                  field);
    return rd_error_hint(call->error, "Give it to a node or leaf that has a \"parent\".");
}

struct mlx5dv_sched_attr rd_sched_attr(const struct rd_object *parent,
                                       const struct rd_sched_values *values,
                                       const struct rd_sched_values *changes)
{
    /*
     * The device ignores a value without its flag. A new element has 0 anyway, but a change must
     * flag it, for that is how a value is taken back.
     */
    bool sets_weight = changes ? changes->has_bw_share : values->bw_share != 0;
    bool sets_cap = changes ? changes->has_max_avg_bw : values->max_avg_bw != 0;

    return (struct mlx5dv_sched_attr){
        .parent = RD_HW_OF(parent && !rd_sched_is_devx(parent->context) ? parent : NULL,
                           mlx5dv_sched_node),
        .flags = parent ? (sets_weight ? WEIGHT : 0) | (sets_cap ? CAP : 0) : 0,
        .bw_share = values->bw_share,
        .max_avg_bw = values->max_avg_bw,
    };
}

int rd_sched_refuse_value(struct rd_call *call, bool is_weight)
{
    rd_unsupported(call,
                   is_weight ? "scheduling weights (bw_share)" : "scheduling caps (max_avg_bw)");
    return rd_error_field(call->error, is_weight ? "bw_share" : "max_avg_bw");
}

/* Passes on the result of a call with `attr`, naming the capability if one is missing. */
static int explain(struct rd_call *call, int r, const struct mlx5dv_sched_attr *attr)
{
    if (r != -EOPNOTSUPP || !attr->flags)
        return rd_name_feature(call, r, RD_SCHEDULING);

    /* The parent exists, so scheduling works, and one of the values must be unsupported. */
    bool is_weight =
        attr->flags == WEIGHT || (attr->flags & WEIGHT && rd_sched_lacks_weights(call));

    return rd_sched_refuse_value(call, is_weight);
}

static int create(struct rd_call *call)
{
    struct mlx5dv_sched_attr attr = rd_sched_attr(parent_of(call), values_of(call), NULL);
    /* The check could not tell, if the context has only just been opened. */
    int r = rd_need_devx(call, RD_SCHEDULING);

    if (r < 0)
        return r;
    if (rd_sched_is_devx(call->context))
        return rd_sched_devx_create(call, parent_of(call), values_of(call));
    if (is_leaf(call))
        r = RD_CREATED(call, mlx5dv_sched_leaf, mlx5dv_sched_leaf_create(call->verbs, &attr));
    else
        r = RD_CREATED(call, mlx5dv_sched_node, mlx5dv_sched_node_create(call->verbs, &attr));
    return explain(call, r, &attr);
}

static int modify(struct rd_call *call)
{
    const struct rd_sched_values *changes =
        is_leaf(call) ? &RD_CHANGES_OF(call, leaf)->values : &RD_CHANGES_OF(call, node)->values;
    struct mlx5dv_sched_attr attr = rd_sched_attr(parent_of(call), values_of(call), changes);

    if (rd_sched_is_devx(call->context))
        return rd_sched_devx_modify(call, parent_of(call), values_of(call), changes);
    if (!attr.flags)
        return 0;
    int r = is_leaf(call)
                ? mlx5dv_sched_leaf_modify(RD_HW_OF(call->object, mlx5dv_sched_leaf), &attr)
                : mlx5dv_sched_node_modify(RD_HW_OF(call->object, mlx5dv_sched_node), &attr);
    return explain(call, rd_status(r), &attr);
}

static int adopt(struct rd_call *call)
{
    return rd_sched_devx_adopt(call, parent_of(call), values_of(call));
}

static int destroy(struct rd_call *call)
{
    if (rd_sched_is_devx(call->context))
        return rd_sched_devx_destroy(call);
    int r = is_leaf(call) ? mlx5dv_sched_leaf_destroy(RD_HW_OF(call->object, mlx5dv_sched_leaf))
                          : mlx5dv_sched_node_destroy(RD_HW_OF(call->object, mlx5dv_sched_node));
    return rd_mlx5_destroyed(call, rd_status(r));
}

#define ELEMENT \
    .state = rd_sched_state_record, RD_EXTRA(rd_sched_element), \
    .needs = {&rd_mlx5_firmware, RD_SCHEDULING}, .create = create, .modify = modify, \
    .destroy = destroy, .adopt = adopt, .check_unused = rd_members_check_none

static const struct rd_kind node_kind = {
    .name = "sched_node",
    .doc = "Root or inner node of a transmit scheduling tree (mlx5)",
    .params = node_record,
    .check = check_node,
    ELEMENT,
};

/* A leaf needs no check of the device, since its parent has passed one. */
const struct rd_kind rd_sched_leaf_kind = {
    .name = "sched_leaf",
    .doc = "Leaf of a transmit scheduling tree, which QPs join (mlx5)",
    .params = leaf_record,
    .check = rd_region_object_check_name,
    ELEMENT,
};

RD_MODULE(sched_node, .kind = &node_kind);
RD_MODULE(sched_leaf, .kind = &rd_sched_leaf_kind);
