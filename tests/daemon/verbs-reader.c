/* SPDX-License-Identifier: MIT */
/*
 * A plain libibverbs program that reads remote memory over RC, and knows nothing of rdmad.
 *
 * usage: verbs-reader DEVICE GID_INDEX REMOTE_QPN REMOTE_PSN RKEY ADDRESS LENGTH
 *
 * The remote QP is on the same port and GID. It prints its own QP number, waits for a line on
 * standard input while the other side connects, and writes what it read to standard output.
 */
#include <err.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    PORT = 1
};

struct target {
    uint8_t gid_index;
    uint32_t qpn;
    uint32_t psn;
    uint32_t rkey;
    uint64_t address;
    uint32_t length;
};

static void *need(void *object, const char *call)
{
    if (!object)
        err(EXIT_FAILURE, "%s", call);
    return object;
}

static void check(int result, const char *call)
{
    if (result != 0)
        errx(EXIT_FAILURE, "%s: %s", call, strerror(result > 0 ? result : errno));
}

static struct ibv_context *open_device(const char *name)
{
    struct ibv_device **devices = need(ibv_get_device_list(NULL), "ibv_get_device_list");
    struct ibv_context *context = NULL;

    errno = ENODEV;
    for (struct ibv_device **device = devices; *device && !context; device++)
        if (strcmp(ibv_get_device_name(*device), name) == 0)
            context = ibv_open_device(*device);
    ibv_free_device_list(devices);
    return need(context, name);
}

static void connect_qp(struct ibv_qp *qp, const struct target *target)
{
    struct ibv_qp_attr attr = {
        .port_num = PORT,
        .path_mtu = IBV_MTU_1024,
        .dest_qp_num = target->qpn,
        .rq_psn = target->psn,
        .max_dest_rd_atomic = 1,
        .max_rd_atomic = 1,
        .min_rnr_timer = 12,
        .timeout = 20,
        .retry_cnt = 7,
        .rnr_retry = 7,
        .ah_attr.is_global = 1,
        .ah_attr.port_num = PORT,
        .ah_attr.grh.sgid_index = target->gid_index,
        .ah_attr.grh.hop_limit = 1,
    };
    const int masks[] = {
        [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        [IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
        [IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                        IBV_QP_MAX_QP_RD_ATOMIC,
    };

    check(ibv_query_gid(qp->context, PORT, target->gid_index, &attr.ah_attr.grh.dgid),
          "ibv_query_gid");
    for (int state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
        attr.qp_state = state;
        check(ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[state]), "ibv_modify_qp");
    }
}

static void read_remote(struct ibv_qp *qp, struct ibv_mr *mr, const struct target *target)
{
    struct ibv_sge sge = {.addr = (uintptr_t)mr->addr, .length = target->length, .lkey = mr->lkey};
    struct ibv_send_wr wr = {
        .sg_list = &sge,
        .num_sge = 1,
        .opcode = IBV_WR_RDMA_READ,
        .send_flags = IBV_SEND_SIGNALED,
        .wr.rdma.remote_addr = target->address,
        .wr.rdma.rkey = target->rkey,
    };
    struct ibv_send_wr *bad;
    struct ibv_wc wc;
    int count;

    check(ibv_post_send(qp, &wr, &bad), "ibv_post_send");
    while ((count = ibv_poll_cq(qp->send_cq, 1, &wc)) == 0)
        usleep(1000);
    if (count < 0)
        errx(EXIT_FAILURE, "ibv_poll_cq failed");
    if (wc.status != IBV_WC_SUCCESS)
        errx(EXIT_FAILURE, "the read failed: %s", ibv_wc_status_str(wc.status));
}

int main(int argc, char **argv)
{
    if (argc != 8)
        errx(2, "usage: verbs-reader DEVICE GID_INDEX REMOTE_QPN REMOTE_PSN RKEY ADDRESS LENGTH");

    const struct target target = {
        .gid_index = strtoul(argv[2], NULL, 0),
        .qpn = strtoul(argv[3], NULL, 0),
        .psn = strtoul(argv[4], NULL, 0),
        .rkey = strtoul(argv[5], NULL, 0),
        .address = strtoull(argv[6], NULL, 0),
        .length = strtoul(argv[7], NULL, 0),
    };
    struct ibv_context *context = open_device(argv[1]);
    struct ibv_pd *pd = need(ibv_alloc_pd(context), "ibv_alloc_pd");
    struct ibv_cq *cq = need(ibv_create_cq(context, 4, NULL, NULL, 0), "ibv_create_cq");
    void *buffer = need(calloc(1, target.length), "calloc");
    struct ibv_mr *mr =
        need(ibv_reg_mr(pd, buffer, target.length, IBV_ACCESS_LOCAL_WRITE), "ibv_reg_mr");
    struct ibv_qp_init_attr init = {
        .send_cq = cq,
        .recv_cq = cq,
        .qp_type = IBV_QPT_RC,
        .cap = {.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
    };
    struct ibv_qp *qp = need(ibv_create_qp(pd, &init), "ibv_create_qp");

    connect_qp(qp, &target);
    printf("%u\n", qp->qp_num);
    fflush(stdout);
    if (getchar() == EOF)
        errx(EXIT_FAILURE, "the other side never connected");
    read_remote(qp, mr, &target);
    fwrite(buffer, 1, target.length, stdout);

    check(ibv_destroy_qp(qp), "ibv_destroy_qp");
    check(ibv_dereg_mr(mr), "ibv_dereg_mr");
    check(ibv_destroy_cq(cq), "ibv_destroy_cq");
    check(ibv_dealloc_pd(pd), "ibv_dealloc_pd");
    check(ibv_close_device(context), "ibv_close_device");
    free(buffer);
    return EXIT_SUCCESS;
}
