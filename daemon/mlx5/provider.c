/* SPDX-License-Identifier: MIT */
/* The provider for mlx5 devices that have the kernel's driver, and opening a context on one. */
#include "daemon/mlx5/memory/mkey.h"
#include "daemon/mlx5/queues/creation.h"
#include "daemon/mlx5/region/membership.h"
#include "daemon/verbs/context.h"
#include "daemon/verbs/vendor.h"

/* ibv_open_device() asks for DevX too, but does not tell whether it got it. */
static int open_with_devx(struct rd_call *call)
{
    struct mlx5dv_context_attr attr = {.flags = MLX5DV_CONTEXT_FLAGS_DEVX};
    int r = RD_CREATED(call, ibv_context, mlx5dv_open_device(call->device->verbs, &attr));

    /* The kernel says EINVAL for firmware without DevX. */
    return r == -EINVAL || r == -EPROTONOSUPPORT ? -EOPNOTSUPP : r;
}

#ifdef HAVE_STRUCT_MLX5DV_CONTEXT_ATTR_FDS
static int open_with_capabilities(struct rd_call *call)
{
    const struct rd_context_params *params = RD_PARAMS_OF(call, rd_context_params);
    struct mlx5dv_context_attr attr = {
        .flags = MLX5DV_CONTEXT_FLAGS_DEVX,
        .comp_mask = MLX5DV_CONTEXT_ATTR_MASK_FD_ARRAY,
        .fds = &(struct ibv_fd_arr){params->cap_fds.items, params->cap_fds.count},
    };
    int r = RD_CREATED(call, ibv_context, mlx5dv_open_device(call->device->verbs, &attr));

    RD_STATE_OF(call->object, rd_context_state)->devx = r == 0;
    if (r != -EINVAL && r != -EBADF)
        return rd_name_feature(call, r, "capability descriptors");
    return rd_fail_param(call->error, "cap_fds",
                         "\"cap_fds\" are not all capability devices, or %s has no DevX.",
                         call->device->name);
}
#endif

static int open_context(struct rd_call *call)
{
    const struct rd_context_params *params = RD_PARAMS_OF(call, rd_context_params);
    struct rd_context_state *state = RD_STATE_OF(call->object, rd_context_state);

#ifdef HAVE_STRUCT_MLX5DV_CONTEXT_ATTR_FDS
    if (params->has_cap_fds)
        return open_with_capabilities(call);
#endif
    int r = params->devx || !params->has_devx ? open_with_devx(call) : -EOPNOTSUPP;

    state->devx = r == 0;
    if (r != -EOPNOTSUPP)
        return r;
    return params->devx ? rd_unsupported(call, "DevX")
                        : RD_CREATED(call, ibv_context, ibv_open_device(call->device->verbs));
}

static const struct rd_verbs_ops verbs_ops = {
    .open_context = open_context,
    .create_qp = rd_mlx5_qp_create,
    .create_cq = rd_mlx5_cq_create,
    .wq_has_failed = rd_mlx5_wq_has_failed,
    .check_mkey = rd_mkey_check_usable,
    .mkey_length = rd_mkey_length,
    .mkey_lkey = rd_mkey_lkey,
};

static const struct rd_provider provider = {
    .features = (const struct rd_feature *const[]){&rd_kernel_verbs, &rd_basic_verbs, &rd_queries,
                                                   &rd_shared_contexts, &rd_mlx5_firmware,
                                                   &rd_mlx5_verbs, NULL},
    .driver = &rd_kernel_driver,
    .verbs = &verbs_ops,
    .leaves = &rd_mlx5_leaf_ops,
    .claims = mlx5dv_is_supported,
};

static void start(void)
{
    rd_provider_register(&provider);
}

RD_MODULE(mlx5_provider, .start = start);
