/* SPDX-License-Identifier: MIT */
/*
 * A program that knows nothing of rdmad, and loads libibverbs as NCCL does: dlopen(), and dlvsym()
 * for each call. Usage: like-nccl DEVICE GID_INDEX STEP... It prints a line for each step, and goes
 * on after a failure. Its two QPs are connected to each other.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#undef ibv_reg_mr

#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)
#define TO_INIT (IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)
#define TO_RTR \
    (IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | \
     IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define TO_RTS \
    (IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | \
     IBV_QP_MAX_QP_RD_ATOMIC)

/* Calls that function of libibverbs, which has this version. */
#define VERB_OF(version, name) ((__typeof__(name) *)require(find(#name, version), #name))
#define VERB(name) VERB_OF("IBVERBS_1.1", name)

static void *library;
static bool uses_dlsym;
static struct ibv_context *context;
static struct ibv_pd *pd;
static struct ibv_cq *cq;
static struct ibv_cq_ex *extended_cq;
static struct ibv_qp *qps[2];
static struct ibv_mr *mr;
static char *memory;
static size_t memory_size;

/* What the steps use. "NAME=NUMBER" changes one. */
static struct ibv_qp_attr attr = {.port_num = 1,
                                  .qp_access_flags = ACCESS,
                                  .path_mtu = IBV_MTU_1024,
                                  .max_dest_rd_atomic = 1,
                                  .max_rd_atomic = 1,
                                  .min_rnr_timer = 1,
                                  .timeout = 18,
                                  .retry_cnt = 7,
                                  .ah_attr = {.is_global = 1, .port_num = 1, .grh.hop_limit = 64}};
static uint32_t access_flags = ACCESS, size = 4096, offset, flipped_mask, flipped_rkey;

#define VARIABLE(name, place) \
    { \
        name, &(place), sizeof(place) \
    }
static const struct {
    const char *name;
    void *place;
    size_t size;
} variables[] = {
    VARIABLE("access", access_flags),
    VARIABLE("size", size),
    VARIABLE("offset", offset),
    VARIABLE("flipped_mask", flipped_mask),
    VARIABLE("flipped_rkey", flipped_rkey),
    VARIABLE("port_num", attr.port_num),
    VARIABLE("pkey_index", attr.pkey_index),
    VARIABLE("path_mtu", attr.path_mtu),
    VARIABLE("max_rd_atomic", attr.max_rd_atomic),
    VARIABLE("timeout", attr.timeout),
    VARIABLE("retry_cnt", attr.retry_cnt),
    VARIABLE("is_global", attr.ah_attr.is_global),
    VARIABLE("dlid", attr.ah_attr.dlid),
    VARIABLE("sgid_index", attr.ah_attr.grh.sgid_index),
    VARIABLE("dgid_end", attr.ah_attr.grh.dgid.raw[15]),
};

static void *require(void *result, const char *what)
{
    if (!result) {
        perror(what);
        _exit(1);
    }
    return result;
}

static void *find(const char *name, const char *version)
{
    return uses_dlsym ? dlsym(library, name) : dlvsym(library, name, version);
}

static void set_variable(const char *step)
{
    uint32_t value = strtoul(strchr(step, '=') + 1, NULL, 0);

    for (size_t i = 0; i < sizeof(variables) / sizeof(*variables); i++) {
        if (strncmp(step, variables[i].name, strcspn(step, "=")) != 0)
            continue;
        if (variables[i].size == 1)
            *(uint8_t *)variables[i].place = value;
        else if (variables[i].size == 2)
            *(uint16_t *)variables[i].place = value;
        else
            *(uint32_t *)variables[i].place = value;
        return;
    }
    require(NULL, step);
}

static void open_device(const char *name)
{
    struct ibv_device **list = require(VERB(ibv_get_device_list)(NULL), "the list");

    for (struct ibv_device **device = list; *device; device++) {
        if (strcmp(VERB(ibv_get_device_name)(*device), name) == 0)
            context = VERB(ibv_open_device)(*device);
    }
    VERB(ibv_free_device_list)(list);
    pd = require(VERB(ibv_alloc_pd)(require(context, name)), "the PD");
    VERB(ibv_query_gid)(context, 1, attr.ah_attr.grh.sgid_index, &attr.ah_attr.grh.dgid);
}

static int make_extended_cq(void)
{
    struct ibv_cq_init_attr_ex wanted = {.cqe = 16, .wc_flags = IBV_WC_EX_WITH_QP_NUM};

    extended_cq = require(ibv_create_cq_ex(context, &wanted), "the CQ");
    cq = ibv_cq_ex_to_cq(extended_cq);
    return 0;
}

static int make_qps(void)
{
    cq = cq ?: VERB(ibv_create_cq)(context, 16, NULL, NULL, 0);
    for (size_t i = 0; cq && i < 2; i++)
        qps[i] = VERB(ibv_create_qp)(
            pd, &(struct ibv_qp_init_attr){
                    .send_cq = cq, .recv_cq = cq, .cap = {4, 4, 1, 1, 0}, .qp_type = IBV_QPT_RC});
    return qps[0] && qps[1] ? (int)qps[0]->qp_num : -errno;
}

static int move(size_t first, enum ibv_qp_state state, int mask)
{
    int r = 0;

    for (size_t i = first; r == 0 && i < 2; i++) {
        attr.qp_state = state;
        attr.dest_qp_num = qps[!i]->qp_num;
        r = VERB(ibv_modify_qp)(qps[i], &attr, mask ^ (int)flipped_mask);
    }
    return -r;
}

/* The traffic class and the service level that the device has got, as 0xTTS. */
static int query_marks(void)
{
    struct ibv_qp_init_attr created;
    struct ibv_qp_attr now;
    int r = VERB(ibv_query_qp)(qps[0], &now, IBV_QP_AV, &created);

    return r ? -r : now.ah_attr.grh.traffic_class << 4 | now.ah_attr.sl;
}

static int map(int fd, int flags, void *address)
{
    int protection = access_flags & IBV_ACCESS_LOCAL_WRITE ? PROT_READ | PROT_WRITE : PROT_READ;

    memory = mmap(address, memory_size = size, protection, flags, fd, fd < 0 ? 0 : offset);
    return memory == MAP_FAILED ? -errno : 0;
}

static int map_region(int flags)
{
    int fd = open(require(getenv("RDMAD_REGION_PATH"), "RDMAD_REGION_PATH"),
                  access_flags & IBV_ACCESS_LOCAL_WRITE ? O_RDWR : O_RDONLY);

    return fd < 0 ? -errno : map(fd, flags, NULL);
}

static int register_memory(void)
{
    mr = VERB(ibv_reg_mr)(pd, memory, memory_size, (int)access_flags);
    if (mr && (mr->addr != memory || mr->length != memory_size))
        require(NULL, "the MR's range");
    return mr ? (int)(mr->rkey & INT32_MAX) : -errno;
}

static int poll_once(struct ibv_wc *completion)
{
    if (!extended_cq)
        return ibv_poll_cq(cq, 1, completion);
    if (ibv_start_poll(extended_cq, &(struct ibv_poll_cq_attr){0}) != 0)
        return 0;
    completion->status = extended_cq->status;
    ibv_end_poll(extended_cq);
    return 1;
}

/* Copies "hello" from the start of the memory to its offset 64. Returns the completion's status. */
static int transfer(enum ibv_wr_opcode opcode)
{
    struct ibv_sge from = {(uintptr_t)memcpy(memory, "hello", sizeof("hello")), sizeof("hello"),
                           mr->lkey};
    struct ibv_send_wr *bad, request = {.wr_id = 0x77,
                                        .sg_list = &from,
                                        .num_sge = 1,
                                        .opcode = opcode,
                                        .send_flags = IBV_SEND_SIGNALED,
                                        .wr.rdma = {from.addr + 64, mr->rkey ^ flipped_rkey}};
    struct ibv_wc completion = {0};
    int r = ibv_post_send(qps[0], &request, &bad);

    while (r == 0 && poll_once(&completion) == 0)
        usleep(1000);
    return r ? -r : (int)completion.status;
}

static int close_all(void)
{
    int r = 0;

    for (size_t i = 0; i < 2; i++)
        r |= qps[i] ? VERB(ibv_destroy_qp)(qps[i]) : 0;
    r |= mr ? VERB(ibv_dereg_mr)(mr) : 0;
    r |= cq ? VERB(ibv_destroy_cq)(cq) : 0;
    r |= VERB(ibv_dealloc_pd)(pd);
    return -(r | VERB(ibv_close_device)(context));
}

#define STEP(name, action) \
    if (strcmp(step, name) == 0) \
    return action

static int take_step(const char *step) // NOLINT(readability-function-cognitive-complexity)
{
    STEP("extended", make_extended_cq());
    STEP("qps", make_qps());
    STEP("init", move(0, IBV_QPS_INIT, TO_INIT));
    STEP("rtr", move(0, IBV_QPS_RTR, TO_RTR));
    STEP("rts", move(0, IBV_QPS_RTS, TO_RTS));
    STEP("reset", move(0, IBV_QPS_RESET, IBV_QP_STATE));
    STEP("disconnect", move(0, IBV_QPS_ERR, IBV_QP_STATE));
    STEP("reset-peer", move(1, IBV_QPS_RESET, IBV_QP_STATE));
    STEP("marks", query_marks());
    STEP("ah", VERB(ibv_create_ah)(pd, &attr.ah_attr) ? 0 : -errno);
    STEP("allocate", map(-1, MAP_PRIVATE | MAP_ANONYMOUS, NULL));
    STEP("map", map_region(MAP_SHARED));
    STEP("map-private", map_region(MAP_PRIVATE));
    STEP("map-over", map(-1, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, memory));
    STEP("unmap", munmap(memory, memory_size));
    STEP("register", register_memory());
    STEP("write", transfer(IBV_WR_RDMA_WRITE));
    STEP("send", transfer(IBV_WR_SEND));
    STEP("arrived", strcmp(memory + 64, "hello") == 0);
    STEP("close", close_all());
    STEP("wait", getchar() == '\n');
    return require(NULL, step) != NULL;
}

int main(int argc, char **argv)
{
    library = require(dlopen("libibverbs.so", RTLD_NOW) ?: dlopen("libibverbs.so.1", RTLD_NOW),
                      "libibverbs");
    if (argc < 3)
        return 2;
    uses_dlsym = getenv("LOAD_WITH_DLSYM");
    /* A wrapper must not make up a version, nor change whose successor RTLD_NEXT means. */
    if (dlvsym(library, "ibv_open_device", "IBVERBS_0.0") ||
        dlvsym(RTLD_NEXT, "ibv_open_device", "IBVERBS_1.1") != dlsym(RTLD_NEXT, "ibv_open_device"))
        require(NULL, "dlvsym");
    attr.ah_attr.grh.sgid_index = strtoul(argv[2], NULL, 10);
    open_device(argv[1]);
    setlinebuf(stdout);
    for (char **step = argv + 3; *step; step++) {
        if (strchr(*step, '='))
            set_variable(*step);
        else
            printf("%s %d\n", *step, take_step(*step));
    }
    return 0;
}
