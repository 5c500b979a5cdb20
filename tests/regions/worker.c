/* SPDX-License-Identifier: MIT */
/* An attacher for the tests: worker REGION FLAGS. It answers each line of input with one line. */
#include "docs/examples/rc.h"
#include "tests/regions/importer.h"

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <rdmad-verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static struct rdmad_region *region; /* the one that commands mean */
static struct rdmad_region *other;  /* a second on the same context */
static struct rdmad_region *qp_region;
static struct ibv_cq *cq;
static struct ibv_qp *qp; /* the newest */
static struct rc_endpoint own;

static const char *word(void)
{
    const char *next = strtok(NULL, " \n");

    return next ? next : "";
}

static unsigned long number(void)
{
    return strtoul(word(), NULL, 0);
}

static int make_qp(bool is_reported)
{
    char gid[INET6_ADDRSTRLEN];

    if (!cq)
        cq = ibv_create_cq(rdmad_region_context(region), 1, NULL, NULL, 0);
    if (!cq)
        return -EIO;

    struct ibv_qp_init_attr attr = rc_init_attr(cq);
    enum ibv_qp_type type = number();
    int r = 0;

    attr.qp_type = type ? type : attr.qp_type;
    qp_region = region;
    if (is_reported)
        r = rdmad_region_create_qp(region, &attr, &qp);
    else
        qp = ibv_create_qp(rdmad_region_pd(region), &attr);
    if (!qp)
        return r ? r : -EIO;
    /* With the daemon away there is a QP all the same, but no GID for it. */
    rc_describe(qp, &own);
    printf("%u %s ", qp->qp_num, inet_ntop(AF_INET6, &own.gid, gid, sizeof(gid)));
    return 0;
}

static void *make_reported_qp(void *outcome)
{
    *(int *)outcome = make_qp(true);
    return NULL;
}

/* The kernel names no process for what an ended thread has made. */
static int make_qp_in_thread(void)
{
    pthread_t thread;
    int outcome = -EAGAIN;

    if (pthread_create(&thread, NULL, make_reported_qp, &outcome) == 0)
        pthread_join(thread, NULL);
    return outcome;
}

static int connect_qp(void)
{
    struct rc_endpoint peer = {.qpn = number()};

    peer.psn = number();
    return inet_pton(AF_INET6, word(), &peer.gid) == 1 ? rc_connect(qp, &own, &peer) : -EINVAL;
}

static int push(void)
{
    struct ibv_sge local = {.addr = rdmad_region_iova(region) + number(),
                            .lkey = rdmad_region_mr(region)->lkey};

    local.length = number();
    return rc_transfer(qp, IBV_WR_RDMA_WRITE, local, 0, number());
}

static int show_addresses(void)
{
    printf("%" PRIu64 " %" PRIuPTR " ", rdmad_region_iova(region),
           (uintptr_t)rdmad_region_address(region));
    return 0;
}

static int show_publication(void)
{
    const char *label = rdmad_region_label(region, word());

    printf("%d %d %s ", rdmad_region_is_published(region), rdmad_region_is_read_only(region),
           label ? label : "-");
    return 0;
}

static int show_bytes(void)
{
    const char *bytes = (char *)rdmad_region_address(region) + number();

    printf("%.*s ", (int)number(), bytes);
    return 0;
}

/* Objects that only the sweep can find. */
static int litter(void)
{
    struct ibv_pd *pd = ibv_alloc_pd(rdmad_region_context(region));
    struct ibv_srq_init_attr attr = {.attr = {.max_wr = 1, .max_sge = 1}};

    return pd && ibv_create_srq(pd, &attr) && ibv_alloc_mw(pd, IBV_MW_TYPE_1) &&
                   ibv_reg_mr(pd, rdmad_region_address(region), 1, 0)
               ? 0
               : -EIO;
}

/* What an attacher must never do: the region's handle then stands for another MR. */
static int replace_mr(void)
{
    struct ibv_pd *pd = rdmad_region_pd(region);
    struct ibv_mr *mr = ibv_import_mr(pd, rdmad_region_mr(region)->handle);

    if (!mr || ibv_dereg_mr(mr) != 0)
        return -EIO;
    return ibv_reg_mr(pd, rdmad_region_address(region), rdmad_region_size(region), 0) ? 0 : -EIO;
}

/* Without a name, it leaves. */
static int set_leaf(const char *leaf)
{
    struct rdmad_attach_error error;
    int r = *leaf ? rdmad_region_join_leaf(NULL, region, qp, leaf, &error)
                  : rdmad_region_leave_leaf(NULL, region, qp, &error);

    if (r < 0)
        printf("%s ", error.message);
    return r;
}

/* To any state that takes no other attribute, or to INIT. */
static int set_state(enum ibv_qp_state state)
{
    struct ibv_qp_attr attr = {.qp_state = state, .port_num = 1};
    int rights = qp->qp_type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;

    return -ibv_modify_qp(
        qp, &attr,
        IBV_QP_STATE | (state == IBV_QPS_INIT ? IBV_QP_PORT | IBV_QP_PKEY_INDEX | rights : 0));
}

static int attach_beside(void)
{
    struct rdmad_attach_error error;
    int r = rdmad_region_attach_beside(NULL, word(), region, &other, &error);

    if (r < 0)
        printf("%s ", error.message);
    else
        printf("%u %d ", rdmad_region_mr(other)->rkey,
               rdmad_region_context(other) == rdmad_region_context(region) &&
                   rdmad_region_pd(other) == rdmad_region_pd(region));
    return r;
}

/* On a context of its own. */
static int attach_other(void)
{
    struct rdmad_attach_error error;
    const char *name = word();
    int r = rdmad_region_attach(NULL, name, word(), 0, &other, &error);

    if (r < 0)
        printf("%s ", error.message);
    return r;
}

/* Maps a page of its own at the address. */
static int occupy(void)
{
    char *wanted = (char *)number(); // NOLINT(performance-no-int-to-ptr)

    return mmap(wanted, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == wanted ? 0 : -EEXIST;
}

static int populate(void)
{
    size_t offset = number();

    return rdmad_region_populate(region, offset, number());
}

static int swap_regions(void)
{
    struct rdmad_region *former = region;

    region = other;
    other = former;
    return 0;
}

static int detach_other(void)
{
    if (qp_region == other)
        qp = NULL;
    rdmad_region_detach(other);
    other = NULL;
    return 0;
}

static int obey(const char *command)
{
    if (strcmp(command, "beside") == 0)
        return attach_beside();
    if (strcmp(command, "attach") == 0)
        return attach_other();
    if (strcmp(command, "occupy") == 0)
        return occupy();
    if (strcmp(command, "populate") == 0)
        return populate();
    if (strcmp(command, "swap") == 0)
        return swap_regions();
    if (strcmp(command, "detach-other") == 0)
        return detach_other();
    if (strcmp(command, "leaf") == 0)
        return set_leaf(word());
    if (strcmp(command, "import") == 0)
        return import_and_use(region, word);
    if (strcmp(command, "state") == 0)
        return set_state(number());
    if (strcmp(command, "qp") == 0 || strcmp(command, "unreported-qp") == 0)
        return make_qp(strcmp(command, "qp") == 0);
    if (strcmp(command, "thread-qp") == 0)
        return make_qp_in_thread();
    if (strcmp(command, "report") == 0)
        return rdmad_region_report_qp(region, qp);
    if (strcmp(command, "destroy") == 0)
        return rdmad_region_destroy_qp(region, qp);
    if (strcmp(command, "destroy-unreported") == 0)
        return -ibv_destroy_qp(qp);
    if (strcmp(command, "connect") == 0)
        return connect_qp();
    if (strcmp(command, "push") == 0)
        return push();
    if (strcmp(command, "addresses") == 0)
        return show_addresses();
    if (strcmp(command, "publication") == 0)
        return show_publication();
    if (strcmp(command, "read") == 0)
        return show_bytes();
    if (strcmp(command, "litter") == 0)
        return litter();
    return strcmp(command, "replace-mr") == 0 ? replace_mr() : -ENOSYS;
}

int main(int argc, char **argv)
{
    struct rdmad_attach_error error;
    char line[256];

    if (argc != 3)
        return 2;
    setlinebuf(stdout);

    int r = rdmad_region_attach(NULL, argv[1], NULL, strtoul(argv[2], NULL, 0), &region, &error);

    if (r < 0) {
        fprintf(stderr, "%s: %s\n", strerrorname_np(-r), error.message);
        return 1;
    }
    printf("%u %d ok\n", rdmad_region_mr(region) ? rdmad_region_mr(region)->rkey : 0,
           rdmad_region_is_shared(region));
    while (fgets(line, sizeof(line), stdin)) {
        const char *command = strtok(line, " \n");

        r = obey(command ? command : "");
        puts(r == 0 ? "ok" : strerrorname_np(-r));
    }
    if (qp)
        rdmad_region_destroy_qp(qp_region, qp);
    if (cq)
        ibv_destroy_cq(cq);
    rdmad_region_detach(region);
    rdmad_region_detach(other);
    return 0;
}
