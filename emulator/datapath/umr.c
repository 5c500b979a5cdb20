/* SPDX-License-Identifier: MIT */
/* The UMR request, with which libmlx5 binds memory windows and configures indirect keys. */

#include "common/prm/mkey.h"
#include "emulator/datapath/indirect.h"
#include "emulator/verbs/work.h"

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

static void add_entry(struct indirect *key, struct layout_entry entry)
{
    g_array_append_val(key->entries, entry);
    key->pattern_bytes += entry.size;
}

static bool take_interleaved(struct indirect *key,
                             const struct mlx5_wqe_umr_repeat_block_seg *header, size_t capacity)
{
    const struct mlx5_wqe_umr_repeat_ent_seg *entry = (const void *)(header + 1);
    size_t count = be16toh(header->num_ent);

    key->repeat_count = be32toh(header->repeat_count);
    for (size_t i = 0; i < count && count < capacity; i++, entry++)
        add_entry(key, (struct layout_entry){be32toh(entry->memkey), be64toh(entry->va),
                                             be16toh(entry->byte_count), be16toh(entry->stride)});
    return count < capacity && key->pattern_bytes == be32toh(header->byte_count);
}

static bool take_layout(struct work *work, struct indirect *key, size_t octowords)
{
    g_autofree void *segments = g_malloc(octowords * PRM_OCTOWORD);
    const struct mlx5_wqe_umr_klm_seg *list = segments;

    if (octowords > key->max_entries || !work_take(work, segments, octowords * PRM_OCTOWORD))
        return false;
    g_array_set_size(key->entries, 0);
    key->pattern_bytes = 0;
    key->repeat_count = 1;
    if (be32toh(list->mkey) == PRM_UMR_REPEAT)
        return take_interleaved(key, segments, octowords);
    for (size_t i = 0; i < octowords; i++)
        if (list[i].byte_count)
            add_entry(key, (struct layout_entry){be32toh(list[i].mkey), be64toh(list[i].address),
                                                 be32toh(list[i].byte_count), 0});
    return true;
}

static bool take_transform(struct work *work, struct indirect *key, const struct umr *umr)
{
    size_t size = (size_t)be16toh(umr->control.bsf_octowords) * PRM_OCTOWORD;
    uint8_t bsf[PRM_BSF_BYTES];
    bool is_valid = size <= key->max_bsf_bytes;

    key->transform = (struct transform){0};
    if (!(be32toh(umr->context.flags_pd) & PRM_UMR_BSF_ENABLED))
        return true;
    for (size_t at = 0; is_valid && at < size; at += sizeof(bsf)) {
        if (!WORK_TAKE(work, bsf))
            return false;
        if (prm_get(bsf, PRM_BSF_TYPE) == PRM_BSF_TYPE_SIGNATURE)
            is_valid = signing_parse(&key->transform.signing, bsf);
        else
            is_valid = prm_get(bsf, PRM_BSF_TYPE) == PRM_BSF_TYPE_CRYPTO && key->needs_cipher &&
                       cipher_parse(&key->transform.cipher, bsf, key->mkey.object.device);
    }
    return is_valid;
}

/* Changes what the mask names, and leaves the rest. */
static bool configure(struct work *work, struct indirect *key, const struct umr *umr)
{
    const struct domain *domains = key->transform.signing.domains;
    uint64_t mask = be64toh(umr->control.mkey_mask);
    size_t octowords = be16toh(umr->control.klm_octowords);

    if ((octowords && !take_layout(work, key, octowords)) ||
        (mask & MLX5_WQE_UMR_CTRL_MKEY_MASK_BSF_ENABLE && !take_transform(work, key, umr))) {
        key->transform = (struct transform){0};
        return false;
    }
    if (mask & MLX5_WQE_UMR_CTRL_MKEY_MASK_LEN)
        key->memory_bytes = be64toh(umr->context.len);
    if (mask & MLX5_WQE_UMR_CTRL_MKEY_MASK_START_ADDR)
        key->mkey.iova = be64toh(umr->context.start_addr);
    if (mask & MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_LOCAL_WRITE)
        key->mkey.rights = rights_of(umr->context.access_flags);
    if (mask & MLX5_WQE_UMR_CTRL_MKEY_MASK_MKEY)
        key->mkey.tag = be32toh(umr->context.qpn_mkey);
    if (mask & MLX5_WQE_UMR_CTRL_MKEY_MASK_SIG_ERR)
        key->has_reported = false;
    key->mkey.length = data_to_domain(&domains[DOMAIN_WIRE],
                                      domain_to_data(&domains[DOMAIN_MEMORY], key->memory_bytes));
    return key->memory_bytes <= key->pattern_bytes * key->repeat_count;
}

/* A request that fails leaves the key free. */
static int run_on_indirect(struct work *work, struct indirect *key, const struct umr *umr)
{
    if (key->mkey.pd != work->qp->pd ||
        (umr->control.flags & MLX5_WQE_UMR_CTRL_FLAG_CHECK_FREE && !key->mkey.is_free))
        return MLX5_CQE_SYNDROME_MW_BIND_ERR;
    key->mkey.is_free = true;
    if (umr->context.free & MLX5_WQE_MKEY_CONTEXT_FREE)
        return OUTCOME_DONE;
    if (!configure(work, key, umr))
        return MLX5_CQE_SYNDROME_MW_BIND_ERR;
    key->mkey.is_free = false;
    return OUTCOME_DONE;
}

/* Every block starts from its format's own seed, so the value set here is not needed. */
static int run_set_psv(struct work *work)
{
    const struct object *psv;
    uint32_t number;

    if (!WORK_TAKE(work, number))
        return MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
    psv = object_by_number(work->qp->object.device, &psv_type, be32toh(number));
    return psv && psv->context == work->qp->object.context ? OUTCOME_DONE
                                                           : MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
}

static int run_umr(struct work *work)
{
    const struct qp *qp = work->qp;
    uint32_t number = be32toh(work->control.imm) >> 8;
    struct indirect *key = object_by_number(qp->object.device, &indirect_type, number);
    struct mw *mw = object_by_number(qp->object.device, &mw_type, number);
    struct umr umr;
    bool invalidate, as_type_2;

    if (!WORK_TAKE(work, umr))
        return MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
    if (key)
        return run_on_indirect(work, key, &umr);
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
    {MLX5_OPCODE_SET_PSV, QPS_RELIABLE, false, run_set_psv},
    {0},
};

RD_MODULE(umr, .opcodes = opcodes);
