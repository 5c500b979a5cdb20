/* SPDX-License-Identifier: MIT */
/*
 * MRs on a VFIO device.
 *
 * libmlx5 takes DMA addresses for the whole aligned power of two that encloses an MR's iova range.
 * Version 44 runs out of them for a small MR across a high boundary. Version 65 takes fewer but
 * frees that amount, and so leaks addresses or hands some out twice. A UMEM has neither fault, so
 * an MR that is not itself such a block is made as a key on a UMEM.
 */
#include "daemon/vfio/vfio.h"

#include "common/prm/command.h"
#include "common/prm/function.h"
#include "common/prm/memory.h"
#include "daemon/base/settings.h"

#include <infiniband/mlx5dv.h>

#define MAX_BLOCK (2 * RD_GIB)
#define UMEM_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)
#define PAGES_PER_OCTOWORD 2

struct direct_mr {
    struct ibv_mr shown;

    /* Either `plain` is set, or the other two are. */
    struct ibv_mr *plain;
    struct mlx5dv_devx_umem *umem;
    struct mlx5dv_devx_obj *key;
};

static bool is_aligned_block(uint64_t iova, uint64_t length)
{
    return length <= MAX_BLOCK && (length & (length - 1)) == 0 && iova % length == 0;
}

static void describe_key(uint8_t *in, const struct direct_mr *mr, uint64_t iova,
                         unsigned int access)
{
    uint64_t pages = (mr->shown.length + PRM_ADAPTER_PAGE_BYTES - 1) / PRM_ADAPTER_PAGE_BYTES;
    uint64_t octowords = (pages + PAGES_PER_OCTOWORD - 1) / PAGES_PER_OCTOWORD;
    static _Atomic uint8_t next_tag;

    prm_set(in, PRM_IN_OPCODE, PRM_OP_CREATE_MKEY);
    prm_set(in, PRM_MKEY_MODE, PRM_MKEY_MODE_PAGES);
    prm_set(in, PRM_MKEY_QPN, PRM_MKEY_ANY_QP);
    prm_set(in, PRM_MKEY_TAG, next_tag++);
    prm_set(in, PRM_MKEY_LOCAL_READ, 1);
    prm_set(in, PRM_MKEY_LOCAL_WRITE, !!(access & IBV_ACCESS_LOCAL_WRITE));
    prm_set(in, PRM_MKEY_REMOTE_READ, !!(access & IBV_ACCESS_REMOTE_READ));
    prm_set(in, PRM_MKEY_REMOTE_WRITE, !!(access & IBV_ACCESS_REMOTE_WRITE));
    prm_set(in, PRM_MKEY_REMOTE_ATOMIC, !!(access & IBV_ACCESS_REMOTE_ATOMIC));
    prm_set(in, PRM_MKEY_START, iova);
    prm_set(in, PRM_MKEY_LENGTH, mr->shown.length);
    prm_set(in, PRM_MKEY_LOG_PAGE_SIZE, PRM_ADAPTER_PAGE_SHIFT);
    prm_set(in, PRM_MKEY_ENTRY_OCTOWORDS, octowords);
    prm_set(in, PRM_MKEY_GIVEN_OCTOWORDS, octowords);
    prm_set(in, PRM_MKEY_IS_ON_UMEM, 1);
    prm_set(in, PRM_MKEY_UMEM, mr->umem->umem_id);
}

static int make_key(struct direct_mr *mr, uint64_t iova, unsigned int access)
{
    uint8_t in[PRM_CREATE_MKEY_IN_BYTES] = {0}, out[PRM_HEADER_BYTES] = {0};
    struct mlx5dv_pd pd = {0};
    int r =
        rd_status(mlx5dv_init_obj(&(struct mlx5dv_obj){.pd = {mr->shown.pd, &pd}}, MLX5DV_OBJ_PD));

    if (r < 0)
        return r;
    describe_key(in, mr, iova, access);
    prm_set(in, PRM_MKEY_PD, pd.pdn);
    mr->key = mlx5dv_devx_obj_create(mr->shown.context, in, sizeof(in), out, sizeof(out));
    if (!mr->key)
        return errno == EREMOTEIO ? prm_status_errno(prm_get(out, PRM_OUT_STATUS)) : rd_errno();
    mr->shown.lkey = mr->shown.rkey = prm_get(out, PRM_IN_NUMBER) << 8 | prm_get(in, PRM_MKEY_TAG);
    return 0;
}

static int register_on_umem(struct direct_mr *mr, uint64_t iova, unsigned int access)
{
    /* The library's own MRs refuse the same flags; relaxed ordering is only ever a hint. */
    if (access & ~(UMEM_ACCESS | IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_RELAXED_ORDERING))
        return -EOPNOTSUPP;
    mr->umem = mlx5dv_devx_umem_reg(mr->shown.context, mr->shown.addr, mr->shown.length,
                                    access & UMEM_ACCESS);
    if (!mr->umem)
        return rd_errno();

    int r = make_key(mr, iova, access);

    if (r < 0 && r != -EINTR)
        mlx5dv_devx_umem_dereg(mr->umem);
    return r;
}

static int register_plainly(struct direct_mr *mr, uint64_t iova, unsigned int access)
{
    mr->plain = ibv_reg_mr_iova2(mr->shown.pd, mr->shown.addr, mr->shown.length, iova, access);
    if (!mr->plain)
        return rd_errno();
    mr->shown = *mr->plain;
    return 0;
}

struct ibv_mr *rd_vfio_reg_mr(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
                              unsigned int access)
{
    struct direct_mr mr = {{.context = pd->context, .pd = pd, .addr = address, .length = length},
                           .plain = NULL};
    int r = is_aligned_block(iova, length) ? register_plainly(&mr, iova, access)
                                           : register_on_umem(&mr, iova, access);

    errno = -r;
    return r < 0 ? NULL : g_memdup2(&mr, sizeof(mr));
}

int rd_vfio_dereg_mr(struct ibv_mr *shown, bool *has_lost_key)
{
    struct direct_mr *mr = RD_CONTAINER(shown, struct direct_mr, shown);
    int r = mr->key ? rd_status(mlx5dv_devx_obj_destroy(mr->key)) : 0;

    if (r < 0)
        return r;
    /* If the UMEM cannot be freed, the next try must not destroy the key again. */
    mr->key = NULL;
    *has_lost_key = mr->umem != NULL;
    r = rd_status(mr->plain ? ibv_dereg_mr(mr->plain) : mlx5dv_devx_umem_dereg(mr->umem));
    if (r == 0)
        g_free(mr);
    return r;
}
