/* SPDX-License-Identifier: MIT */
/* The context kind: an open device. */
#include "daemon/verbs/context.h"

#include "daemon/verbs/vendor.h"

static int check_capabilities(struct rd_call *call)
{
#ifdef HAVE_STRUCT_MLX5DV_CONTEXT_ATTR_FDS
    const struct rd_context_params *params = RD_PARAMS_OF(call, rd_context_params);

    if (params->has_devx && !params->devx)
        return rd_fail_param(call->error, "cap_fds", "\"cap_fds\" needs DevX.");
    return rd_need(call, &rd_mlx5_verbs, "capability descriptors");
#else
    rd_fail(call->error, EOPNOTSUPP,
            "\"cap_fds\" needs a daemon that is built with rdma-core 57 or later.");
    return rd_error_field(call->error, "cap_fds");
#endif
}

static int check(struct rd_call *call)
{
    const struct rd_context_params *params = RD_PARAMS_OF(call, rd_context_params);

    call->cost.descriptors = 2; /* one for commands and one for events */
    if (params->has_cap_fds)
        return check_capabilities(call);
    return params->devx ? rd_need(call, &rd_mlx5_firmware, "DevX") : 0;
}

static int create(struct rd_call *call)
{
    struct rd_context_state *state = RD_STATE_OF(call->object, rd_context_state);
    rd_call_fn open_context = rd_verbs_ops_of(call->object)->open_context;
    int r = open_context ? open_context(call)
                         : RD_CREATED(call, ibv_context, ibv_open_device(call->device->verbs));

    state->is_default = call->context->is_default;
    call->context->verbs = RD_HW_OF(call->object, ibv_context);
    return r;
}

static int destroy(struct rd_call *call)
{
    /* This cannot fail: the library frees the context whatever the outcome. */
    rd_device_close(call->context);
    return 0;
}

static void attach(struct rd_object *object)
{
    object->context->device->provider->driver->watch(object->context);
}

static void detach(struct rd_object *object)
{
    object->context->device->provider->driver->unwatch(object->context);
}

static const struct rd_kind kind = {
    .name = "context",
    .doc = "An open device; objects can refer to each other only within one",
    .params = rd_context_params_record,
    .state = rd_context_state_record,
    .needs.feature = &rd_basic_verbs,
    .opens_context = true,
    .check = check,
    .create = create,
    .destroy = destroy,
    .attach = attach,
    .detach = detach,
};

RD_MODULE(context, .kind = &kind);
