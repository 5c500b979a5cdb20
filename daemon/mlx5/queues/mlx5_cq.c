/* SPDX-License-Identifier: MIT */
/* Creating a CQ with mlx5 attributes. */
#include "daemon/mlx5/queues/creation.h"

#include "daemon/base/thread.h"
#include "daemon/mlx5/support.h"

#include <malloc.h>

/* The library gives a bare EINVAL for what the device lacks. */
static int check_capabilities(struct rd_call *call, const struct rd_mlx5_cq *wanted)
{
    struct mlx5dv_context device = {.comp_mask = MLX5DV_CONTEXT_MASK_CQE_COMPRESION};
    int r = rd_status(mlx5dv_query_device(call->verbs, &device));
    uint32_t formats = device.cqe_comp_caps.max_num ? device.cqe_comp_caps.supported_format : 0;

    if (r < 0)
        return r;
    if (wanted->cqe_comp_res_format & ~formats)
        return rd_unsupported(call, formats ? "CQE compression in this format" : "CQE compression");
    if (wanted->mlx5_flags & MLX5DV_CQ_INIT_ATTR_FLAGS_CQE_PAD &&
        !(device.flags & MLX5DV_CONTEXT_FLAGS_CQE_128B_PAD))
        return rd_unsupported(call, "CQE padding");
    return 0;
}

int rd_mlx5_cq_create(struct rd_call *call, struct ibv_cq_init_attr_ex *attr,
                      const struct rd_mlx5_cq *wanted)
{
    struct rd_cq *own = RD_EXTRA_OF(call->object, rd_cq);
    struct mlx5dv_cq_init_attr mlx5 = {
        .comp_mask =
            MLX5DV_CQ_INIT_ATTR_MASK_FLAGS |
            (wanted->has_cqe_size ? MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE : 0) |
            (wanted->has_cqe_comp_res_format ? MLX5DV_CQ_INIT_ATTR_MASK_COMPRESSED_CQE : 0),
        .cqe_comp_res_format = wanted->cqe_comp_res_format,
        .flags = wanted->mlx5_flags,
        .cqe_size = wanted->cqe_size,
    };
    int r = check_capabilities(call, wanted);

    if (r < 0)
        return r;
    own->is_compressed = wanted->has_cqe_comp_res_format;
    own->extended = mlx5dv_create_cq(call->verbs, attr, &mlx5);
    return rd_name_feature(call, RD_CREATED(call, ibv_cq, ibv_cq_ex_to_cq(own->extended)),
                           "CQs with these attributes");
}

int rd_mlx5_cq_describe(const struct rd_object *object, struct mlx5dv_cq *cq)
{
    rd_assert_on_worker();
    struct ibv_cq *hw = RD_HW_OF(object, ibv_cq);
    /*
     * mlx5dv_init_obj() marks a CQ, for good, as one that its owner polls by hand. libmlx5 then
     * leaves the completions of destroyed QPs in it, and ibv_poll_cq() fails on them or assigns
     * them to another queue. So it is given a copy: an ibv_cq heads the provider's one allocation.
     */
    g_autofree struct ibv_cq *copy = g_memdup2(hw, malloc_usable_size(hw));

    *cq = (struct mlx5dv_cq){0};
    return rd_status(mlx5dv_init_obj(&(struct mlx5dv_obj){.cq = {copy, cq}}, MLX5DV_OBJ_CQ));
}
