/* SPDX-License-Identifier: MIT */
/* Where a provider can take the place of a standard verb. Each member may be NULL. For workers. */
#pragma once

#include "daemon/device/device.h"

struct rd_mlx5_cq;

struct rd_verbs_ops {
    /* These three set the `hw` of the call's object. */
    int (*open_context)(struct rd_call *call);
    int (*create_qp)(struct rd_call *call, struct ibv_qp_init_attr_ex *attr);
    /* Only for a CQ that is given mlx5 parameters. */
    int (*create_cq)(struct rd_call *call, struct ibv_cq_init_attr_ex *attr,
                     const struct rd_mlx5_cq *wanted);

    /* Only the keys of the result are valid, and only `dereg_mr` can deregister it. */
    struct ibv_mr *(*reg_mr)(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
                             unsigned int access);
    /* After a failure, `*has_lost_key` tells whether only the memory's mapping is left. */
    int (*dereg_mr)(struct ibv_mr *mr, bool *has_lost_key);

    /* 1 if the WQ is in err, 0 if not, or a negative errno if that cannot be told. */
    int (*wq_has_failed)(const struct rd_object *wq);

    /* A provider that has the mkey kind must have these, for scatter entries that name one. */
    int (*check_mkey)(const struct rd_object *mkey, struct rd_error *error);
    uint64_t (*mkey_length)(const struct rd_object *mkey);
    uint32_t (*mkey_lkey)(const struct rd_object *mkey);
};

static inline const struct rd_verbs_ops *rd_verbs_ops_of(const struct rd_object *object)
{
    static const struct rd_verbs_ops none;
    const struct rd_verbs_ops *ops = rd_object_device(object)->provider->verbs;

    return ops ? ops : &none;
}
