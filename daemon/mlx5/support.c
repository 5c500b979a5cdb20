/* SPDX-License-Identifier: MIT */
/* Refuses devices that are not mlx5, and contexts without DevX. */
#include "daemon/mlx5/support.h"

#include "daemon/base/thread.h"
#include "daemon/verbs/context.h"

int rd_need_devx(struct rd_call *call, const char *feature)
{
    const struct rd_object *context = call->context->object;
    int r = rd_need(call, &rd_mlx5_firmware, feature);

    /* The daemon's own context has no object; there the library's call decides. */
    if (r < 0 || !context)
        return r;

    const struct rd_context_params *params = RD_PARAMS_OF(context, rd_context_params);
    const struct rd_context_state *state = RD_STATE_OF(context, rd_context_state);

    if (params->has_devx && !params->devx) {
        rd_fail(call->error, EOPNOTSUPP, "%s has no DevX, and so does not support %s.", context->id,
                feature);
        return rd_error_hint(call->error, "Use a context created without \"devx\": false.");
    }
    if (!context->hw || state->devx)
        return 0;
    rd_unsupported(call, feature);
    return rd_error_hint(call->error, "That needs DevX, which its firmware or driver lacks.");
}

int rd_query_offloads(struct rd_call *call, const char *feature, struct mlx5dv_context *device)
{
    rd_assert_on_worker();
    int r = rd_need_devx(call, feature);

    *device = (struct mlx5dv_context){.comp_mask = MLX5DV_CONTEXT_MASK_SIGNATURE_OFFLOAD |
                                                   MLX5DV_CONTEXT_MASK_WR_MEMCPY_LENGTH |
                                                   MLX5DV_CONTEXT_MASK_CRYPTO_OFFLOAD};
    if (r == 0)
        r = rd_name_feature(call, rd_status(mlx5dv_query_device(call->verbs, device)), feature);
    return r;
}
