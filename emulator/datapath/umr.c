/* SPDX-License-Identifier: MIT */
/* The UMR request, with which libmlx5 binds and invalidates memory windows. */

#include "emulator/modules.h"
#include "emulator/verbs/mkey.h"

struct umr {
    struct mlx5_wqe_umr_ctrl_seg control;
    struct mlx5_wqe_mkey_context_seg context;
};

static unsigned rights_of(uint8_t flags)
{
    return (flags & MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_LOCAL_WRITE ? IBV_ACCESS_LOCAL_WRITE : 0) |
           (flags & MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_READ ? IBV_ACCESS_REMOTE_READ : 0) |
           (flags & MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_WRITE ? IBV_ACCESS_REMOTE_WRITE : 0) |
           (flags & MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_ATOMIC ? IBV_ACCESS_REMOTE_ATOMIC : 0);
}

static bool bind_window(struct work *work, struct mw *mw, const struct umr *umr)
{
    unsigned rights = rights_of(umr->context.access_flags);
    struct access access = {.pd = mw->mkey.pd, .rights = IBV_ACCESS_MW_BIND};
    uint32_t qpn = be32toh(umr->context.qpn_mkey) >> 8;
    struct mlx5_wqe_umr_klm_seg region;

    if (rights & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC))
        access.rights |= IBV_ACCESS_LOCAL_WRITE;
    /* Only regions have the right to be bound, so a window never leads to another. */
    if (!WORK_TAKE(work, region) || !umr->context.len ||
        !mkey_transfer(&access, be32toh(region.mkey), be64toh(region.address), NULL,
                       be64toh(umr->context.len)))
        return false;
    mw->region_key = be32toh(region.mkey);
    mw->region_address = be64toh(region.address);
    mw->mkey.iova = be64toh(umr->context.start_addr);
    mw->mkey.length = be64toh(umr->context.len);
    mw->mkey.rights = rights;
    mw->mkey.qpn = mw->type == IBV_MW_TYPE_2 ? qpn : 0;
    return true;
}

static int run_umr(struct work *work)
{
    const struct qp *qp = work->qp;
    struct mw *mw = object_by_number(qp->object.device, &mw_type, be32toh(work->control.imm) >> 8);
    struct umr umr;
    bool invalidate, as_type_2;

    if (!WORK_TAKE(work, umr))
        return MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
    invalidate = umr.context.free & MLX5_WQE_MKEY_CONTEXT_FREE;
    as_type_2 = be64toh(umr.control.mkey_mask) & MLX5_WQE_UMR_CTRL_MKEY_MASK_QPN;
    if (!mw || mw->mkey.pd != qp->pd || as_type_2 != (mw->type == IBV_MW_TYPE_2) ||
        (umr.control.flags & MLX5_WQE_UMR_CTRL_FLAG_CHECK_FREE && !mw->mkey.is_free) ||
        (umr.control.flags & MLX5_WQE_UMR_CTRL_FLAG_CHECK_QPN && mw->mkey.qpn &&
         mw->mkey.qpn != qp->object.number) ||
        (!invalidate && !bind_window(work, mw, &umr)))
        return MLX5_CQE_SYNDROME_MW_BIND_ERR;

    mw->mkey.tag = be32toh(umr.context.qpn_mkey);
    mw->mkey.is_free = invalidate;
    if (invalidate)
        mw->mkey.qpn = 0;
    return OUTCOME_DONE;
}

static const struct opcode opcodes[] = {
    {MLX5_OPCODE_UMR, QPS_RELIABLE | BIT(QP_UC), false, run_umr},
    {0},
};

const struct module umr_module = {.opcodes = opcodes};
