/* SPDX-License-Identifier: MIT */
/* The context kind: an open device. */
#include "daemon/verbs/context.h"

#include "daemon/device/device.h"
#include "daemon/device/events.h"
#include "daemon/mlx5/support.h"

static int check(struct rd_call *call)
{
    const struct rd_context_params *params = call->params;

    call->cost.descriptors = 2; /* commands and events */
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

static int create(struct rd_call *call)
{
    const struct rd_context_params *params = call->params;
    struct rd_context_state *state = call->object->state;
    int r = -EOPNOTSUPP;

    if (call->device->is_mlx5 && (params->devx || !params->has_devx))
        r = open_with_devx(call);
    state->is_default = call->context->is_default;
    state->devx = r == 0;
    if (r == -EOPNOTSUPP)
        r = params->devx ? rd_unsupported(call, "DevX")
                         : rd_created(call, ibv_open_device(call->device->verbs));
    call->context->verbs = call->object->hw;
    return r;
}

static int destroy(struct rd_call *call)
{
    /* It cannot be kept: the library frees it whatever the outcome. */
    g_clear_pointer(&call->context->verbs, ibv_close_device);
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
