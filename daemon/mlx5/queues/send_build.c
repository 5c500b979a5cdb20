/* SPDX-License-Identifier: MIT */
/* Posting through the ibv_wr_*() builders, which is the only way to address a DC target. */
#include "daemon/mlx5/queues/builders.h"
#include "daemon/verbs/send.h"

#include <endian.h>

/* False if the opcode has no builder here. */
static bool build_operation(struct ibv_qp_ex *qp, const struct rd_send_wr *wr)
{
    switch (wr->opcode) {
    case IBV_WR_SEND:
        ibv_wr_send(qp);
        return true;
    case IBV_WR_SEND_WITH_IMM:
        ibv_wr_send_imm(qp, htobe32(wr->imm_data));
        return true;
    case IBV_WR_SEND_WITH_INV:
        ibv_wr_send_inv(qp, wr->invalidate_rkey);
        return true;
    case IBV_WR_RDMA_WRITE:
        ibv_wr_rdma_write(qp, wr->rkey, wr->remote_addr);
        return true;
    case IBV_WR_RDMA_WRITE_WITH_IMM:
        ibv_wr_rdma_write_imm(qp, wr->rkey, wr->remote_addr, htobe32(wr->imm_data));
        return true;
    case IBV_WR_RDMA_READ:
        ibv_wr_rdma_read(qp, wr->rkey, wr->remote_addr);
        return true;
    case IBV_WR_ATOMIC_CMP_AND_SWP:
        ibv_wr_atomic_cmp_swp(qp, wr->rkey, wr->remote_addr, wr->compare_add, wr->swap);
        return true;
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
        ibv_wr_atomic_fetch_add(qp, wr->rkey, wr->remote_addr, wr->compare_add);
        return true;
    default:
        return false;
    }
}

static void set_destination(struct ibv_qp_ex *qp, const struct rd_send_wr *wr)
{
    struct mlx5dv_qp_ex *mlx5 = mlx5dv_qp_ex_from_ibv_qp_ex(qp);

    if (wr->has_stream_id)
        mlx5dv_wr_set_dc_addr_stream(mlx5, RD_HW_OF(wr->ah, ibv_ah), wr->remote_dctn,
                                     wr->remote_dc_key, wr->stream_id);
    else if (wr->has_remote_dctn)
        mlx5dv_wr_set_dc_addr(mlx5, RD_HW_OF(wr->ah, ibv_ah), wr->remote_dctn, wr->remote_dc_key);
}

static void set_inline_data(struct ibv_qp_ex *qp, const struct rd_sge *list, size_t count)
{
    g_autofree struct ibv_data_buf *buffers = g_new0(struct ibv_data_buf, count + 1);

    for (size_t i = 0; i < count; i++)
        buffers[i] = (struct ibv_data_buf){rd_sge_address(&list[i]), rd_sge_length(&list[i])};
    ibv_wr_set_inline_data_list(qp, count, buffers);
}

static void set_scatter_list(struct ibv_qp_ex *qp, const struct rd_sge *list, size_t count)
{
    g_autofree struct ibv_sge *converted = rd_sg_list_convert(list, count, false);

    ibv_wr_set_sge_list(qp, count, converted);
}

/* Each request is a batch of its own, so that those before a refused one stand, as elsewhere. */
int rd_send_build(struct ibv_qp *qp, const struct rd_send_wr *wr)
{
    struct ibv_qp_ex *extended = ibv_qp_to_qp_ex(qp);

    if (!rd_qp_has_room(extended, 1))
        return -ENOMEM;
    ibv_wr_start(extended);
    extended->wr_id = wr->wr_id;
    extended->wr_flags = wr->send_flags;
    if (!build_operation(extended, wr)) {
        ibv_wr_abort(extended);
        return -EOPNOTSUPP;
    }
    set_destination(extended, wr);
    if (wr->send_flags & IBV_SEND_INLINE)
        set_inline_data(extended, wr->sg_list.items, wr->sg_list.count);
    else
        set_scatter_list(extended, wr->sg_list.items, wr->sg_list.count);
    return rd_status(ibv_wr_complete(extended));
}
