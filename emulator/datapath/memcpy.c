/* SPDX-License-Identifier: MIT */
/* The request that copies from one local key to another. */

#include "common/prm/mkey.h"
#include "emulator/firmware/firmware.h"
#include "emulator/verbs/mkey.h"
#include "emulator/verbs/work.h"

enum {
    LOG_MAX_COPY = 22,
    MODIFIER_COPY = 1,
};

struct copy {
    struct mlx5_wqe_data_seg scratch, from, to;
};

static int run_copy(struct work *work)
{
    const struct qp *qp = work->qp;
    struct access reading = {.pd = qp->pd, .qpn = qp->object.number}, writing = reading;
    g_autofree uint8_t *data = NULL;
    struct copy copy;
    uint32_t size;

    if (!qp->attrs.can_copy || be32toh(work->control.opmod_idx_opcode) >> 24 != MODIFIER_COPY ||
        !WORK_TAKE(work, copy))
        return MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
    size = be32toh(copy.from.byte_count);
    if (!size || size > BIT(LOG_MAX_COPY) || size > be32toh(copy.to.byte_count))
        return MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR;
    writing.rights = IBV_ACCESS_LOCAL_WRITE;
    writing.write = true;
    data = g_malloc(size);
    if (!mkey_transfer(&reading, be32toh(copy.from.lkey), be64toh(copy.from.addr), data, size) ||
        !mkey_transfer(&writing, be32toh(copy.to.lkey), be64toh(copy.to.addr), data, size))
        return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
    work->byte_count = size;
    return OUTCOME_DONE;
}

static const struct opcode opcodes[] = {
    {MLX5_OPCODE_MMO, BIT(QP_RC) | BIT(QP_DCI), false, run_copy},
    {0},
};

static const struct capability capabilities[] = {
    {PRM_PAGE_GENERAL, PRM_CAP_MEMCPY_QP, ATTR_MEMCPY, 1},
    {PRM_PAGE_GENERAL, PRM_CAP_LOG_MAX_MEMCPY, ATTR_MEMCPY, LOG_MAX_COPY},
    {0},
};

RD_MODULE(memcpy, .capabilities = capabilities, .opcodes = opcodes);
