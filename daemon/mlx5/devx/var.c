/* SPDX-License-Identifier: MIT */
/* The var kind: a doorbell page for virtio queues. */
#include "daemon/device/device.h"
#include "daemon/mlx5/region/importable.h"
#include "daemon/mlx5/wrapper.h"

#define FEATURE "VARs"

RD_PARAMS(params, RD_IMPORTABLE_REGION);

#define STATE(X) \
    X(U32, page_id, "The firmware's number for the page", .column = true) \
    X(U32, length, "Its size", .unit = "bytes", .column = true) \
    X(HEX, mmap_off, "Where to map it in its context's descriptor") \
    X(U32, handle, "The kernel's handle for it") \
    RD_IMPORTABLE_EXPORT(X)
RD_RESULT(state, STATE);

static int check(struct rd_call *call)
{
    int r = rd_need_devx(call, FEATURE);

    return r < 0 ? r : rd_importable_check(call);
}

static int create(struct rd_call *call)
{
    int r = rd_need_devx(call, FEATURE);

    if (r == 0)
        r = rd_created(call, mlx5dv_alloc_var(call->verbs, 0));
    if (r == -ENOSPC)
        return rd_fail(call->error, ENOSPC, "%s has no VAR left.", call->device->name);
    if (r < 0)
        return rd_name_feature(call, r, FEATURE);

    const struct mlx5dv_var *var = call->object->hw;
    struct state *state = call->object->state;

    *state = (struct state){
        .page_id = var->page_id,
        .length = var->length,
        .mmap_off = var->mmap_off,
        .handle = rd_wrapper_handle(call, sizeof(*var)),
    };
    state->has_exported = rd_is_region_object(call->object);
    return rd_importable_enter(call, state->handle, &state->exported);
}

static int adopt(struct rd_call *call)
{
    return rd_importable_adopt(call, &((const struct state *)call->object->state)->exported);
}

static void free_var(void *var)
{
    mlx5dv_free_var(var);
}

static int destroy(struct rd_call *call)
{
    const struct state *state = call->object->state;

    if (rd_is_region_object(call->object))
        return rd_importable_destroy(call);
    return rd_wrapper_destroy(call, (struct rd_handle){MLX5_IB_OBJECT_VAR, state->handle},
                              free_var);
}

static const struct rd_kind kind = {
    .name = "var",
    .doc = "Virtio access region: a doorbell page for virtio queues (mlx5)",
    .params = params_record,
    .state = state_record,
    .role = RD_ADMIN,
    .check = check,
    .create = create,
    .destroy = destroy,
    .release = rd_importable_release,
    .adopt = adopt,
};

RD_MODULE(var, .kind = &kind);
