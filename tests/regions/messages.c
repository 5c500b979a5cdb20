/* SPDX-License-Identifier: MIT */
/*
 * Moves small, inline and large messages between two QPs on a region of at least 1 MiB, and checks
 * every byte. It is ordinary verbs code: its addresses are pointers, unless it is told "offsets".
 *
 *     messages REGION plain|library|reported [offsets]
 */
#include "docs/examples/rc.h"

#include <err.h>
#include <rdmad-verbs.h>
#include <sched.h>
#include <string.h>

#define MAX_INLINE 64
#define LARGE (256 << 10)

static struct rdmad_region *region;
static struct ibv_mr *mr;
static struct ibv_qp *near, *far;
static char *source, *target;
static uintptr_t origin; /* subtracted from a pointer to give an address */

static struct ibv_sge span(const char *bytes, uint32_t length)
{
    return (struct ibv_sge){(uintptr_t)bytes - origin, length, mr->lkey};
}

static struct ibv_qp *make_qp(const char *how)
{
    struct ibv_qp_init_attr attr = rc_init_attr(ibv_create_cq(mr->context, 4, NULL, NULL, 0));
    struct ibv_qp *qp = NULL;

    attr.cap = (struct ibv_qp_cap){4, 4, 2, 2, MAX_INLINE};
    if (strcmp(how, "library") == 0)
        rdmad_region_create_qp(region, &attr, &qp);
    else
        qp = ibv_create_qp(mr->pd, &attr);
    if (!qp || (strcmp(how, "reported") == 0 && rdmad_region_report_qp(region, qp) < 0))
        errx(1, "no QP");
    return qp;
}

static void drop_qp(struct ibv_qp *qp)
{
    struct ibv_cq *cq = qp->send_cq;

    if (rdmad_region_destroy_qp(region, qp) == -ENOENT)
        ibv_destroy_qp(qp);
    ibv_destroy_cq(cq);
}

static void connect_both(void)
{
    struct ibv_qp_attr rights = {.qp_access_flags = IBV_ACCESS_REMOTE_READ |
                                                    IBV_ACCESS_REMOTE_WRITE |
                                                    IBV_ACCESS_REMOTE_ATOMIC};
    struct rc_endpoint ends[2];

    if (rc_describe(near, &ends[0]) || rc_describe(far, &ends[1]) ||
        rc_connect(near, &ends[0], &ends[1]) || rc_connect(far, &ends[1], &ends[0]) ||
        ibv_modify_qp(far, &rights, IBV_QP_ACCESS_FLAGS))
        errx(1, "no connection");
}

static void complete(struct ibv_qp *qp, const char *what)
{
    struct ibv_wc completion;
    int count;

    while ((count = ibv_poll_cq(qp->send_cq, 1, &completion)) == 0)
        sched_yield();
    if (count < 0 || completion.status != IBV_WC_SUCCESS)
        errx(1, "%s: %s", what, count < 0 ? "no completion" : ibv_wc_status_str(completion.status));
}

static void post(struct ibv_send_wr *wr, const char *what)
{
    struct ibv_send_wr *bad;

    if (ibv_post_send(near, wr, &bad) != 0)
        errx(1, "%s: refused", what);
    for (; wr; wr = wr->next)
        complete(near, what);
}

static void post_receive(char *bytes, uint32_t length)
{
    struct ibv_sge sges[] = {span(bytes, 1), span(bytes + 1, length)};
    struct ibv_recv_wr *bad, wr = {.sg_list = sges, .num_sge = 2};

    if (ibv_post_recv(far, &wr, &bad) != 0)
        errx(1, "a receive was refused");
}

static void prepare(uint32_t length)
{
    static unsigned int round;

    round++;
    for (uint32_t i = 0; i < length; i++)
        source[i] = (char)(1 + (round + i) % 251);
    memset(target, 0, length + 1);
}

static void compare(uint32_t length, const char *what)
{
    if (memcmp(source, target, length) != 0 || target[length] != 0)
        errx(1, "%s of %u bytes: other bytes arrived", what, length);
}

static void try_send(struct ibv_sge sge, unsigned int flags, const char *what)
{
    post_receive(target, sge.length);
    post(
        &(struct ibv_send_wr){
            .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = flags},
        what);
    complete(far, what);
    compare(sge.length, what);
}

static void try_read(uint32_t length)
{
    prepare(length);
    if (rc_transfer(near, IBV_WR_RDMA_READ, span(target, length), span(source, 0).addr, mr->rkey))
        errx(1, "a read of %u bytes failed", length);
    compare(length, "read");
}

static void try_length(uint32_t length)
{
    char own[MAX_INLINE];

    prepare(length);
    try_send(span(source, length), 0, "send");
    try_read(length);
    if (length > MAX_INLINE)
        return;
    prepare(length);
    try_send(span(source, length), IBV_SEND_INLINE, "inline send");
    prepare(length);
    memcpy(own, source, length);
    try_send((struct ibv_sge){(uintptr_t)own, length, mr->lkey}, IBV_SEND_INLINE,
             "inline send from the stack");
}

/* An inline write between two that are not. */
static void try_chain(void)
{
    struct ibv_sge sges[3];
    struct ibv_send_wr wrs[3];

    prepare(24);
    for (size_t i = 0; i < 3; i++) {
        sges[i] = span(source + 8 * i, 8);
        wrs[i] = (struct ibv_send_wr){.next = i < 2 ? &wrs[i + 1] : NULL,
                                      .sg_list = &sges[i],
                                      .num_sge = 1,
                                      .opcode = IBV_WR_RDMA_WRITE,
                                      .send_flags = i == 1 ? IBV_SEND_INLINE : 0,
                                      .wr.rdma = {span(target + 8 * i, 0).addr, mr->rkey}};
    }
    post(wrs, "chain");
    compare(24, "chain");
    if (sges[1].addr != span(source + 8, 0).addr || wrs[1].next != &wrs[2])
        errx(1, "posting changed the requests");
}

static void try_atomic(void)
{
    struct ibv_sge sge = span(target, 8);

    prepare(8);
    post(
        &(struct ibv_send_wr){.sg_list = &sge,
                              .num_sge = 1,
                              .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
                              .wr.atomic = {.remote_addr = span(source, 0).addr, .rkey = mr->rkey}},
        "atomic");
    compare(8, "atomic");
}

int main(int argc, char **argv)
{
    static const uint32_t lengths[] = {1, 16, 32, 33, 64, 65, 4096, LARGE};
    struct rdmad_attach_error error;

    if (argc < 3)
        return 2;
    if (rdmad_region_attach(NULL, argv[1], NULL, 0, &region, &error) < 0)
        errx(1, "%s", error.message);
    mr = rdmad_region_mr(region);
    source = (char *)mr->addr + 4096;
    target = source + LARGE;
    origin = argc > 3 ? (uintptr_t)mr->addr : 0;
    near = make_qp(argv[2]);
    far = make_qp(argv[2]);
    connect_both();
    for (size_t i = 0; i < sizeof(lengths) / sizeof(*lengths); i++)
        try_length(lengths[i]);
    try_chain();
    try_atomic();
    drop_qp(near);
    drop_qp(far);
    rdmad_region_detach(region);
    return 0;
}
