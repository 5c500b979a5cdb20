/* SPDX-License-Identifier: MIT */
/* Creating a QP on an mlx5 device: its own flags, and the DC transport. */
#include "daemon/mlx5/queues/creation.h"

#include "daemon/base/thread.h"
#include "daemon/device/device.h"
#include "daemon/mlx5/support.h"

#define DCI_BUILDERS \
    (IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM | IBV_QP_EX_WITH_SEND_WITH_INV | \
     IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | IBV_QP_EX_WITH_RDMA_READ)
#define WINDOW_BUILDERS (IBV_QP_EX_WITH_LOCAL_INV | IBV_QP_EX_WITH_BIND_MW)
#define ATOMIC_BUILDERS (IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD)

/* Makes entries of 512 bytes, which hold a layout of 12 with both signatures and a cipher. */
#define USUAL_MKEY_INLINE_BYTES 316

static int need_memcpy(struct rd_call *call)
{
    const struct rd_qp_params *p = RD_PARAMS_OF(call, rd_qp_params);
    struct mlx5dv_context device;

    if (!(p->mlx5_send_ops_flags & MLX5DV_QP_EX_WITH_MEMCPY))
        return 0;

    int r = rd_query_offloads(call, "DMA memcpy", &device);

    return r == 0 && !device.max_wr_memcpy_length ? rd_unsupported(call, "DMA memcpy") : r;
}

int rd_need_dci_streams(struct rd_call *call, const struct rd_dci_streams *streams)
{
    rd_assert_on_worker();
    struct mlx5dv_context device = {.comp_mask = MLX5DV_CONTEXT_MASK_DCI_STREAMS};
    const struct mlx5dv_dci_streams_caps *caps = &device.dci_streams_caps;
    int r = rd_status(mlx5dv_query_device(call->verbs, &device));

    if (r == 0 && !caps->max_log_num_concurent && !caps->max_log_num_errored)
        return rd_unsupported(call, "DC initiators with streams");
    if (r == 0)
        r = rd_check_limit(call, "dci_streams.log_num_concurent", streams->log_num_concurent,
                           "max_log_num_concurent", caps->max_log_num_concurent);
    if (r == 0)
        r = rd_check_limit(call, "dci_streams.log_num_errored", streams->log_num_errored,
                           "max_log_num_errored", caps->max_log_num_errored);
    return r;
}

static void add_builders(const struct rd_call *call, struct ibv_qp_init_attr_ex *attr,
                         struct mlx5dv_qp_init_attr *mlx5)
{
    const struct rd_qp_params *p = RD_PARAMS_OF(call, rd_qp_params);
    bool has_atomics = rd_device_attr(call->device)->atomic_cap != IBV_ATOMIC_NONE;

    /* These also size the entries for what is posted without a builder. */
    attr->comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    attr->send_ops_flags = DCI_BUILDERS | (has_atomics ? ATOMIC_BUILDERS : 0) |
                           (p->qp_type == IBV_QPT_RC ? WINDOW_BUILDERS : 0);
    mlx5->comp_mask |= MLX5DV_QP_INIT_ATTR_MASK_SEND_OPS_FLAGS;
    mlx5->send_ops_flags = p->mlx5_send_ops_flags;
    if (p->mlx5_send_ops_flags & RD_MKEY_BUILDERS && !p->cap.has_max_inline_data)
        attr->cap.max_inline_data = USUAL_MKEY_INLINE_BYTES;
}

static void make_initiator(const struct rd_qp_params *p, struct mlx5dv_qp_init_attr *mlx5)
{
    mlx5->comp_mask |= MLX5DV_QP_INIT_ATTR_MASK_DC |
                       (p->has_dci_streams ? MLX5DV_QP_INIT_ATTR_MASK_DCI_STREAMS : 0);
    mlx5->dc_init_attr.dc_type = MLX5DV_DCTYPE_DCI;
    mlx5->dc_init_attr.dci_streams.log_num_concurent = p->dci_streams.log_num_concurent;
    mlx5->dc_init_attr.dci_streams.log_num_errored = p->dci_streams.log_num_errored;
}

static struct ibv_qp *create(const struct rd_call *call, struct ibv_qp_init_attr_ex *attr)
{
    const struct rd_qp_params *p = RD_PARAMS_OF(call, rd_qp_params);
    /*
     * Small payloads that come inside a completion are copied by libmlx5, which takes the scatter
     * address for a pointer. Here it is an iova, so that must stay off.
     */
    struct mlx5dv_qp_init_attr mlx5 = {
        .comp_mask = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS,
        .create_flags = p->mlx5_create_flags | MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE,
    };

    if (p->qp_type == RD_QPT_DCI || p->mlx5_send_ops_flags)
        add_builders(call, attr, &mlx5);
    if (p->qp_type == RD_QPT_DCI)
        make_initiator(p, &mlx5);
    if (p->qp_type == RD_QPT_DCT) {
        mlx5.comp_mask |= MLX5DV_QP_INIT_ATTR_MASK_DC;
        mlx5.dc_init_attr.dc_type = MLX5DV_DCTYPE_DCT;
        mlx5.dc_init_attr.dct_access_key = p->dct_access_key;
    }
    return mlx5dv_create_qp(call->verbs, attr, &mlx5);
}

int rd_mlx5_qp_create(struct rd_call *call, struct ibv_qp_init_attr_ex *attr)
{
    const struct rd_qp_params *p = RD_PARAMS_OF(call, rd_qp_params);
    int r = p->has_dci_streams ? rd_need_dci_streams(call, &p->dci_streams) : 0;

    if (r == 0)
        r = need_memcpy(call);
    return r < 0 ? r : RD_CREATED(call, ibv_qp, create(call, attr));
}
