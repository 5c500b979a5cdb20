/* SPDX-License-Identifier: MIT */
/* Asking about a QP by its handle, or through RDMA netlink. */
#include "daemon/region/qp_status.h"

#include "daemon/base/thread.h"
#include "daemon/device/device.h"
#include "daemon/device/resources.h"
#include "daemon/region/handles.h"

#include <string.h>

static void note_status(const struct nlattr *const *entry, void *statuses)
{
    const struct nlattr *number = entry[RDMA_NLDEV_ATTR_RES_LQPN];
    const struct nlattr *state = entry[RDMA_NLDEV_ATTR_RES_STATE];
    const struct nlattr *peer = entry[RDMA_NLDEV_ATTR_RES_RQPN];

    if (!number || !state)
        return;

    const struct rd_qp_status status = {.is_known = mnl_attr_get_u8(state) <= IBV_QPS_ERR,
                                        .state = mnl_attr_get_u8(state),
                                        .dest_qp_num = peer ? mnl_attr_get_u32(peer) : 0};

    g_hash_table_insert(statuses, GUINT_TO_POINTER(mnl_attr_get_u32(number)),
                        g_memdup2(&status, sizeof(status)));
}

GHashTable *rd_qp_statuses_on(const struct rd_registration *registration)
{
    GHashTable *statuses = g_hash_table_new_full(NULL, NULL, NULL, g_free);

    if (rd_registration_is_live(registration))
        rd_resources_visit(ibv_get_device_index(registration->context->verbs->device),
                           RDMA_NLDEV_CMD_RES_QP_GET, RDMA_NLDEV_ATTR_RES_QP, note_status,
                           statuses);
    return statuses;
}

static struct rd_qp_status query(const struct rd_registration *home, uint32_t handle)
{
    struct ib_uverbs_query_qp_resp response = {0};
    struct rd_qp_status status = {0};

    if (!rd_registration_is_live(home) ||
        rd_handle_query_qp(home->context->verbs->cmd_fd, handle, &response) < 0)
        return status;
    status.is_known = response.qp_state <= IBV_QPS_ERR;
    status.state = response.qp_state;
    status.dest_qp_num = response.dest_qp_num;
    if (!status.dest_qp_num)
        return status;
    status.dlid = response.dest.dlid;
    status.has_dgid = response.dest.is_global;
    memcpy(status.dgid.raw, response.dest.dgid, sizeof(status.dgid.raw));
    return status;
}

struct rd_qp_status rd_qp_status_of(const struct rd_reported_qp *qp, GHashTable *statuses)
{
    rd_assert_on_worker();
    if (qp->attachment->epoch)
        return query(qp->attachment->registration->primary, qp->slot.qp_handle);

    const struct rd_qp_status *status =
        g_hash_table_lookup(statuses, GUINT_TO_POINTER(qp->slot.qp_num));

    return status ? *status : (struct rd_qp_status){0};
}
