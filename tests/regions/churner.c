/* SPDX-License-Identifier: MIT */
/*
 * churner REGION THREADS: an attacher whose threads make and destroy objects with plain verbs until
 * its input ends. It fails if one of them is taken from it. At a pause it prints its rounds so far.
 */
#include <err.h>
#include <infiniband/mlx5dv.h>
#include <pthread.h>
#include <rdmad-verbs.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_THREADS 8
#define MUST(call) \
    ({ \
        __auto_type outcome = (call); \
        if (!outcome) \
            err(1, "%s", #call); \
        outcome; \
    })

struct objects {
    struct ibv_pd *pd;
    struct ibv_mr *mr;
    struct ibv_mw *mw;
    struct ibv_cq *cq;
    struct ibv_srq *srq;
    struct ibv_wq *wq;
    struct ibv_qp *plain, *reported;
    struct ibv_dm *dm;
    struct mlx5dv_devx_uar *uar;
    struct mlx5dv_devx_umem *umem;
};

static struct rdmad_region *region;
static atomic_bool is_ending;
static atomic_uint rounds;

static void make(struct objects *all)
{
    struct ibv_context *context = rdmad_region_context(region);
    void *bytes = rdmad_region_address(region);

    all->pd = MUST(ibv_alloc_pd(context));
    all->mr = MUST(ibv_reg_mr(all->pd, bytes, 1, 0));
    all->mw = MUST(ibv_alloc_mw(all->pd, IBV_MW_TYPE_1));
    all->cq = MUST(ibv_create_cq(context, 1, NULL, NULL, 0));

    struct ibv_srq_init_attr srq = {.attr = {.max_wr = 1, .max_sge = 1}};
    struct ibv_wq_init_attr wq = {.max_wr = 1, .max_sge = 1, .pd = all->pd, .cq = all->cq};
    struct ibv_qp_init_attr qp = {
        .send_cq = all->cq, .recv_cq = all->cq, .cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};

    all->srq = MUST(ibv_create_srq(all->pd, &srq));
    all->wq = MUST(ibv_create_wq(context, &wq));
    all->plain = MUST(ibv_create_qp(all->pd, &qp));
    MUST(rdmad_region_create_qp(region, &qp, &all->reported) == 0);
    all->dm = MUST(ibv_alloc_dm(context, &(struct ibv_alloc_dm_attr){.length = 64}));
    all->uar = MUST(mlx5dv_devx_alloc_uar(context, MLX5DV_UAR_ALLOC_TYPE_BF));
    all->umem = MUST(mlx5dv_devx_umem_reg(context, bytes, 4096, IBV_ACCESS_LOCAL_WRITE));
}

/* A handle that was freed and given out again would stand for an MR with another key. */
static void check(const struct objects *all)
{
    struct ibv_mr *again = MUST(ibv_import_mr(all->pd, all->mr->handle));
    struct ibv_qp_init_attr init;
    struct ibv_qp_attr attr;

    MUST(again->lkey == all->mr->lkey);
    ibv_unimport_mr(again);
    MUST(ibv_query_qp(all->plain, &attr, IBV_QP_STATE, &init) == 0);
    MUST(attr.qp_state == IBV_QPS_RESET);
}

static void destroy(const struct objects *all)
{
    MUST(mlx5dv_devx_umem_dereg(all->umem) == 0);
    mlx5dv_devx_free_uar(all->uar);
    MUST(ibv_free_dm(all->dm) == 0);
    MUST(rdmad_region_destroy_qp(region, all->reported) == 0);
    MUST(ibv_destroy_qp(all->plain) == 0);
    MUST(ibv_destroy_wq(all->wq) == 0);
    MUST(ibv_destroy_srq(all->srq) == 0);
    MUST(ibv_destroy_cq(all->cq) == 0);
    MUST(ibv_dealloc_mw(all->mw) == 0);
    MUST(ibv_dereg_mr(all->mr) == 0);
    MUST(ibv_dealloc_pd(all->pd) == 0);
}

static void *churn(void *unused)
{
    struct objects all;

    for (; !is_ending; rounds++) {
        make(&all);
        check(&all);
        destroy(&all);
    }
    return unused;
}

int main(int argc, char **argv)
{
    struct rdmad_attach_error error;
    pthread_t threads[MAX_THREADS];
    size_t count = argc == 3 ? strtoul(argv[2], NULL, 0) : 0;

    if (count == 0 || count > MAX_THREADS)
        return 2;
    setlinebuf(stdout);
    puts("attaching");
    if (rdmad_region_attach(NULL, argv[1], NULL, RDMAD_ATTACH_MUST_SHARE, &region, &error) < 0)
        errx(1, "%s", error.message);
    puts("attached");
    /* Each line of input makes it pause with nothing but what libmlx5 keeps, or go on. */
    for (int c = 0; c != EOF;) {
        is_ending = false;
        for (size_t i = 0; i < count; i++)
            MUST(pthread_create(&threads[i], NULL, churn, NULL) == 0);
        c = getchar();
        is_ending = true;
        for (size_t i = 0; i < count; i++)
            pthread_join(threads[i], NULL);
        printf("%u\n", rounds);
        c = c == EOF ? c : getchar();
    }
    rdmad_region_detach(region);
    return 0;
}
