/* SPDX-License-Identifier: MIT */
/* The context kind: an open device. */
#include "daemon/verbs/context.h"

#include "daemon/device/device.h"
#include "daemon/device/events.h"
#include "daemon/mlx5/support.h"
#include "daemon/vfio/vfio.h"

static int check_capabilities(struct rd_call *call)
{
#ifdef HAVE_STRUCT_MLX5DV_CONTEXT_ATTR_FDS
    const struct rd_context_params *params = call->params;

    if (params->has_devx && !params->devx)
        return rd_fail_param(call->error, "cap_fds", "\"cap_fds\" needs DevX.");
    if (call->device->vfio)
        return rd_unsupported(call, "capability descriptors");
    return rd_need_mlx5(call, "capability descriptors");
#else
    rd_fail(call->error, EOPNOTSUPP,
            "\"cap_fds\" needs a daemon that is built with rdma-core 57 or later.");
    return rd_error_field(call->error, "cap_fds");
#endif
}

static int check(struct rd_call *call)
{
    const struct rd_context_params *params = call->params;

    call->cost.descriptors = 2; /* commands and events */
    if (params->has_cap_fds)
        return check_capabilities(call);
    return params->devx ? rd_need_mlx5(call, "DevX") : 0;
}

/* ibv_open_device() asks for DevX too, but does not tell whether it got it. */
static int open_with_devx(struct rd_call *call)
{
    struct mlx5dv_context_attr attr = {.flags = MLX5DV_CONTEXT_FLAGS_DEVX};
    int r = rd_created(call, mlx5dv_open_device(call->device->verbs, &attr));

    /* The kernel says EINVAL for firmware without DevX. */
    return r == -EINVAL || r == -EPROTONOSUPPORT ? -EOPNOTSUPP : r;
}

#ifdef HAVE_STRUCT_MLX5DV_CONTEXT_ATTR_FDS
static int open_with_capabilities(struct rd_call *call)
{
    const struct rd_context_params *params = call->params;
    struct mlx5dv_context_attr attr = {
        .flags = MLX5DV_CONTEXT_FLAGS_DEVX,
        .comp_mask = MLX5DV_CONTEXT_ATTR_MASK_FD_ARRAY,
        .fds = &(struct ibv_fd_arr){params->cap_fds.items, params->cap_fds.count},
    };
    int r = rd_created(call, mlx5dv_open_device(call->device->verbs, &attr));

    call->context->verbs = call->object->hw;
    ((struct rd_context_state *)call->object->state)->devx = r == 0;
    if (r != -EINVAL && r != -EBADF)
        return rd_name_feature(call, r, "capability descriptors");
    return rd_fail_param(call->error, "cap_fds",
                         "\"cap_fds\" are not all capability devices, or %s has no DevX.",
                         call->device->name);
}
#endif

static int create(struct rd_call *call)
{
    const struct rd_context_params *params = call->params;
    struct rd_context_state *state = call->object->state;
    int r = -EOPNOTSUPP;

#ifdef HAVE_STRUCT_MLX5DV_CONTEXT_ATTR_FDS
    if (params->has_cap_fds)
        return open_with_capabilities(call);
#endif
    if (call->device->vfio)
        r = rd_created(call, rd_vfio_share(call->device));
    else if (call->device->is_mlx5 && (params->devx || !params->has_devx))
        r = open_with_devx(call);
    state->is_default = call->context->is_default;
    state->devx = r == 0 && (params->devx || !params->has_devx);
    if (r == -EOPNOTSUPP)
        r = params->devx ? rd_unsupported(call, "DevX")
                         : rd_created(call, ibv_open_device(call->device->verbs));
    call->context->verbs = call->object->hw;
    return r;
}

static int destroy(struct rd_call *call)
{
    /* It cannot be kept: the library frees it whatever the outcome. */
    rd_device_close(call->context);
    return 0;
}

static void attach(struct rd_object *object)
{
    rd_async_watch(object->context);
}

static void detach(struct rd_object *object)
{
    rd_async_unwatch(object->context);
}

static const struct rd_kind kind = {
    .name = "context",
    .doc = "An open device; objects can refer to each other only within one",
    .params = rd_context_params_record,
    .state = rd_context_state_record,
    .opens_context = true,
    .check = check,
    .create = create,
    .destroy = destroy,
    .attach = attach,
    .detach = detach,
};

RD_MODULE(context, .kind = &kind);
