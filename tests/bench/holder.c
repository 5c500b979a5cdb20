/* SPDX-License-Identifier: MIT */
/*
 * holder DEVICE QPS: an ordinary verbs program, which knows nothing of rdmad. It makes a CQ, an MR
 * of 1 MiB and that many QPs in state INIT, prints "ok", and then answers each command with "ok":
 *
 *     thread      another QP, from a thread that stays
 *     orphan      another QP, from a thread that ends
 *     error       puts the first QP in the error state
 *     connect N   connects the first QP to itself through GID N
 *     write       an RDMA write on it, which may fail
 *     name TEXT   renames the process
 */
#include <infiniband/verbs.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static char buffer[1 << 20];
static struct ibv_pd *pd;
static struct ibv_cq *cq;
static struct ibv_mr *mr;
static struct ibv_qp *first;
static sem_t made;

static void require(bool condition, const char *what)
{
    if (condition)
        return;
    perror(what);
    _exit(EXIT_FAILURE);
}

static void make_qp(void)
{
    struct ibv_qp_init_attr init = {
        .send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_INIT, .port_num = 1, .qp_access_flags = IBV_ACCESS_REMOTE_WRITE};
    struct ibv_qp *qp = ibv_create_qp(pd, &init);

    require(
        qp && !ibv_modify_qp(qp, &attr,
                             IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
        "QP");
    first = first ? first : qp;
}

static void *run_thread(void *stays)
{
    make_qp();
    sem_post(&made);
    if (stays)
        pause();
    return NULL;
}

static void make_in_thread(bool stays)
{
    pthread_t thread;

    require(!pthread_create(&thread, NULL, run_thread, stays ? &made : NULL), "thread");
    sem_wait(&made);
    if (!stays)
        pthread_join(thread, NULL);
}

static void connect_first(int gid_index)
{
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_RTR,
        .path_mtu = IBV_MTU_1024,
        .dest_qp_num = first->qp_num,
        .ah_attr = {.is_global = 1,
                    .port_num = 1,
                    .grh = {.sgid_index = gid_index, .hop_limit = 1}},
        .timeout = 14,
        .retry_cnt = 2,
    };

    require(!ibv_query_gid(pd->context, 1, gid_index, &attr.ah_attr.grh.dgid), "GID");
    require(!ibv_modify_qp(first, &attr,
                           IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                               IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER),
            "RTR");
    attr.qp_state = IBV_QPS_RTS;
    require(!ibv_modify_qp(first, &attr,
                           IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                               IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC),
            "RTS");
}

static void write_once(void)
{
    struct ibv_sge sge = {(uintptr_t)buffer, 64, mr->lkey};
    struct ibv_send_wr *bad, request = {.sg_list = &sge,
                                        .num_sge = 1,
                                        .opcode = IBV_WR_RDMA_WRITE,
                                        .send_flags = IBV_SEND_SIGNALED,
                                        .wr.rdma = {(uintptr_t)buffer + 64, mr->rkey}};
    struct ibv_wc completion;

    require(!ibv_post_send(first, &request, &bad), "post");
    while (ibv_poll_cq(cq, 1, &completion) == 0)
        usleep(1000);
}

static void obey(const char *line)
{
    const char *argument = strchr(line, ' ') ? strchr(line, ' ') + 1 : "";

    if (!strcmp(line, "thread") || !strcmp(line, "orphan"))
        make_in_thread(!strcmp(line, "thread"));
    else if (!strcmp(line, "error"))
        require(!ibv_modify_qp(first, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE),
                line);
    else if (!strcmp(line, "write"))
        write_once();
    else if (!strncmp(line, "connect ", strlen("connect ")))
        connect_first((int)strtol(argument, NULL, 10));
    else
        require(!strncmp(line, "name ", strlen("name ")) && !prctl(PR_SET_NAME, argument), line);
}

int main(int argc, char **argv)
{
    struct ibv_device **device = ibv_get_device_list(NULL);
    char line[128];

    require(argc == 3 && device, "holder DEVICE QPS");
    while (*device && strcmp(ibv_get_device_name(*device), argv[1]) != 0)
        device++;

    struct ibv_context *context = *device ? ibv_open_device(*device) : NULL;

    require(context, argv[1]);
    pd = ibv_alloc_pd(context);
    cq = ibv_create_cq(context, 4, NULL, NULL, 0);
    require(pd && cq, "PD and CQ");
    mr = ibv_reg_mr(pd, buffer, sizeof(buffer), IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
    require(mr, "MR");
    sem_init(&made, 0, 0);
    for (long left = strtol(argv[2], NULL, 10); left > 0; left--)
        make_qp();
    while (puts("ok") >= 0 && fflush(stdout) == 0 && fgets(line, sizeof(line), stdin)) {
        line[strcspn(line, "\n")] = '\0';
        obey(line);
    }
    _exit(EXIT_SUCCESS);
}
