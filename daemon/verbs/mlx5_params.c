/* SPDX-License-Identifier: MIT */
/* The names in the mlx5 parameters of CQs and QPs, and the checks that need no device call. */
#include "daemon/verbs/mlx5_params.h"

#include "daemon/device/provider.h"
#include "daemon/verbs/qp.h"

#define SMALL_CQE 64
#define LARGE_CQE 128

const struct rd_name rd_cqe_compression_formats[] = {
    {"hash", MLX5DV_CQE_RES_FORMAT_HASH},
    {"csum", MLX5DV_CQE_RES_FORMAT_CSUM},
    {"csum_stridx", MLX5DV_CQE_RES_FORMAT_CSUM_STRIDX},
    {0},
};

const struct rd_name rd_mlx5_cq_flags[] = {{"cqe_pad", MLX5DV_CQ_INIT_ATTR_FLAGS_CQE_PAD}, {0}};

bool rd_mlx5_cq_is_wanted(const struct rd_mlx5_cq *wanted)
{
    return wanted->has_cqe_size || wanted->has_cqe_comp_res_format || wanted->mlx5_flags;
}

int rd_mlx5_cq_check(struct rd_call *call, const struct rd_mlx5_cq *wanted)
{
    if (wanted->has_cqe_size && wanted->cqe_size != SMALL_CQE && wanted->cqe_size != LARGE_CQE)
        return rd_fail_param(call->error, "cqe_size", "\"cqe_size\" must be 64 or 128.");
    if (wanted->mlx5_flags & MLX5DV_CQ_INIT_ATTR_FLAGS_CQE_PAD && wanted->cqe_size != LARGE_CQE)
        return rd_fail_param(call->error, "cqe_size", "cqe_pad needs a \"cqe_size\" of 128.");
    return rd_mlx5_cq_is_wanted(wanted) ? rd_need(call, &rd_mlx5_verbs, "mlx5 CQ attributes") : 0;
}

const struct rd_name rd_qp_mlx5_builders[] = {
    {"mr_interleaved", MLX5DV_QP_EX_WITH_MR_INTERLEAVED},
    {"mr_list", MLX5DV_QP_EX_WITH_MR_LIST},
    {"mkey_configure", MLX5DV_QP_EX_WITH_MKEY_CONFIGURE},
    {"raw_wqe", MLX5DV_QP_EX_WITH_RAW_WQE},
    {"memcpy", MLX5DV_QP_EX_WITH_MEMCPY},
    {0},
};

const struct rd_name rd_qp_mlx5_create_flags[] = {
    {"tunnel_offloads", MLX5DV_QP_CREATE_TUNNEL_OFFLOADS},
    {"tir_allow_self_loopback_uc", MLX5DV_QP_CREATE_TIR_ALLOW_SELF_LOOPBACK_UC},
    {"tir_allow_self_loopback_mc", MLX5DV_QP_CREATE_TIR_ALLOW_SELF_LOOPBACK_MC},
    {"disable_scatter_to_cqe", MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE},
    {"packet_based_credit_mode", MLX5DV_QP_CREATE_PACKET_BASED_CREDIT_MODE},
    {"sig_pipelining", MLX5DV_QP_CREATE_SIG_PIPELINING},
    {0},
};

int rd_mlx5_qp_check(struct rd_call *call)
{
    const struct rd_qp_params *p = RD_PARAMS_OF(call, rd_qp_params);
    const struct rd_qp_traits *traits = rd_qp_traits(call->object);

    if (p->qp_type == RD_QPT_DCI && p->mlx5_send_ops_flags & RD_MKEY_BUILDERS)
        return rd_fail_param(call->error, "mlx5_send_ops_flags",
                             "Only an RC QP can have the builders that configure an mkey.");
    if (traits->verbs_type == IBV_QPT_DRIVER)
        return rd_need(call, &rd_mlx5_verbs, traits->feature);
    return p->mlx5_create_flags || p->mlx5_send_ops_flags
               ? rd_need(call, &rd_mlx5_verbs, "mlx5 QP flags")
               : 0;
}
