/* SPDX-License-Identifier: MIT */
/* Connecting an RC QP, and waiting for one transfer on it. */
#include "rc.h"

#include <errno.h>
#include <rdmad.h>
#include <sched.h>

enum {
    PORT = 1,
    TIMEOUT_CODE = 20, /* about 4 s */
    RETRIES = 7,
    HOP_LIMIT = 64,
};

struct ibv_qp_init_attr rc_init_attr(struct ibv_cq *cq)
{
    return (struct ibv_qp_init_attr){
        .qp_type = IBV_QPT_RC,
        .send_cq = cq,
        .recv_cq = cq,
        .cap = {.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
        .sq_sig_all = 1,
    };
}

static int choose_gid_index(struct ibv_device *device)
{
    struct rdmad_reply *reply = NULL;
    struct rdmad *client;
    int r = rdmad_connect(NULL, &client);

    if (r < 0)
        return r;

    struct json_object *params = json_object_new_object();

    json_object_object_add(params, "device", json_object_new_string(ibv_get_device_name(device)));
    json_object_object_add(params, "port", json_object_new_int(PORT));
    r = rdmad_call(client, "gid.select", params, &reply);
    if (r == 0)
        r = json_object_get_int(json_object_object_get(rdmad_reply_result(reply), "index"));
    rdmad_reply_free(reply);
    rdmad_close(client);
    return r;
}

int rc_describe(struct ibv_qp *qp, struct rc_endpoint *own)
{
    int index = choose_gid_index(qp->context->device);
    struct ibv_port_attr port;

    if (index < 0)
        return index;
    if (ibv_query_port(qp->context, PORT, &port) != 0)
        return -EIO;
    *own = (struct rc_endpoint){.qpn = qp->qp_num, .lid = port.lid, .gid_index = index};
    return ibv_query_gid(qp->context, PORT, index, &own->gid) == 0 ? 0 : -EIO;
}

int rc_connect(struct ibv_qp *qp, const struct rc_endpoint *own, const struct rc_endpoint *peer)
{
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_INIT,
        .port_num = PORT,
        .qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
        .path_mtu = IBV_MTU_1024,
        .dest_qp_num = peer->qpn,
        .rq_psn = peer->psn,
        .sq_psn = own->psn,
        .max_dest_rd_atomic = 1,
        .max_rd_atomic = 1,
        .timeout = TIMEOUT_CODE,
        .retry_cnt = RETRIES,
        .rnr_retry = RETRIES,
        .ah_attr = {.port_num = PORT,
                    .dlid = peer->lid,
                    .is_global = 1,
                    .grh = {.dgid = peer->gid,
                            .sgid_index = own->gid_index,
                            .hop_limit = HOP_LIMIT}},
    };
    int r = ibv_modify_qp(qp, &attr,
                          IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);

    attr.qp_state = IBV_QPS_RTR;
    if (r == 0)
        r = ibv_modify_qp(qp, &attr,
                          IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                              IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    attr.qp_state = IBV_QPS_RTS;
    if (r == 0)
        r = ibv_modify_qp(qp, &attr,
                          IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                              IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
    return -r;
}

int rc_transfer(struct ibv_qp *qp, enum ibv_wr_opcode opcode, struct ibv_sge local,
                uint64_t remote_addr, uint32_t rkey)
{
    struct ibv_send_wr *bad, wr = {.sg_list = &local,
                                   .num_sge = 1,
                                   .opcode = opcode,
                                   .wr.rdma = {.remote_addr = remote_addr, .rkey = rkey}};
    struct ibv_wc completion;
    int r = ibv_post_send(qp, &wr, &bad);

    if (r != 0)
        return -r;
    while ((r = ibv_poll_cq(qp->send_cq, 1, &completion)) == 0)
        sched_yield();
    return r == 1 && completion.status == IBV_WC_SUCCESS ? 0 : -EIO;
}
