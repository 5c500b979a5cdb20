/* SPDX-License-Identifier: MIT */
/* Querying a WQ, for which the verbs have no call. */
#include "daemon/mlx5/queues/creation.h"

#include "common/prm/command.h"
#include "common/prm/receive.h"
#include "daemon/mlx5/exchange.h"

int rd_mlx5_wq_has_failed(const struct rd_object *wq)
{
    struct ibv_wq *hw = RD_HW_OF(wq, ibv_wq);
    g_auto(rd_exchange) exchange =
        rd_exchange_new(PRM_OP_QUERY_RQ, PRM_HEADER_BYTES, PRM_RECEIVE_BYTES);

    prm_set(exchange.in.data, PRM_IN_NUMBER, hw->wq_num);

    int r = rd_status(mlx5dv_devx_wq_query(hw, RD_MAILBOXES(&exchange)));

    return r < 0 ? r : prm_get(exchange.out.data, PRM_RQ_STATE) == PRM_RQ_ERROR;
}
