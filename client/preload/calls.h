/* SPDX-License-Identifier: MIT */
/*
 * The library has two halves. The one in entry/ is preloaded into every process, so it links only
 * the C library: it must not decide which libibverbs or json-c a program gets. At the first of the
 * calls below it loads the one in verbs/, which does the work.
 */
#pragma once

#include "client/preload/settings.h"

#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

/* X(RESULT, NAME, VERSION, PARAMETERS, ARGUMENTS). entry/rdmad-run.map.in has the versions too. */
#define RUN_CALLS(X) \
    X(struct ibv_context *, ibv_open_device, "IBVERBS_1.1", (struct ibv_device * device), \
      (device)) \
    X(struct ibv_context *, ibv_import_device, "IBVERBS_1.10", (int cmd_fd), (cmd_fd)) \
    X(int, ibv_close_device, "IBVERBS_1.1", (struct ibv_context * context), (context)) \
    X(struct ibv_pd *, ibv_alloc_pd, "IBVERBS_1.1", (struct ibv_context * context), (context)) \
    X(int, ibv_dealloc_pd, "IBVERBS_1.1", (struct ibv_pd * pd), (pd)) \
    X(struct ibv_mr *, ibv_reg_mr, "IBVERBS_1.1", \
      (struct ibv_pd * pd, void *addr, size_t length, int access), (pd, addr, length, access)) \
    X(struct ibv_mr *, ibv_reg_mr_iova, "IBVERBS_1.7", \
      (struct ibv_pd * pd, void *addr, size_t length, uint64_t iova, int access), \
      (pd, addr, length, iova, access)) \
    X(struct ibv_mr *, ibv_reg_mr_iova2, "IBVERBS_1.8", \
      (struct ibv_pd * pd, void *addr, size_t length, uint64_t iova, unsigned int access), \
      (pd, addr, length, iova, access)) \
    X(struct ibv_mr *, ibv_reg_dmabuf_mr, "IBVERBS_1.12", \
      (struct ibv_pd * pd, uint64_t offset, size_t length, uint64_t iova, int fd, int access), \
      (pd, offset, length, iova, fd, access)) \
    X(int, ibv_dereg_mr, "IBVERBS_1.1", (struct ibv_mr * mr), (mr)) \
    X(struct ibv_cq *, ibv_create_cq, "IBVERBS_1.1", \
      (struct ibv_context * context, int cqe, void *cq_context, struct ibv_comp_channel *channel, \
       int comp_vector), \
      (context, cqe, cq_context, channel, comp_vector)) \
    X(struct ibv_qp *, ibv_create_qp, "IBVERBS_1.1", \
      (struct ibv_pd * pd, struct ibv_qp_init_attr * qp_init_attr), (pd, qp_init_attr)) \
    X(int, ibv_modify_qp, "IBVERBS_1.1", \
      (struct ibv_qp * qp, struct ibv_qp_attr * attr, int attr_mask), (qp, attr, attr_mask)) \
    X(int, ibv_destroy_qp, "IBVERBS_1.1", (struct ibv_qp * qp), (qp)) \
    X(struct ibv_ah *, ibv_create_ah, "IBVERBS_1.1", \
      (struct ibv_pd * pd, struct ibv_ah_attr * attr), (pd, attr)) \
    X(struct ibv_ah *, ibv_create_ah_from_wc, "IBVERBS_1.1", \
      (struct ibv_pd * pd, struct ibv_wc * wc, struct ibv_grh * grh, uint8_t port_num), \
      (pd, wc, grh, port_num)) \
    X(struct ibv_context *, mlx5dv_open_device, "MLX5_1.7", \
      (struct ibv_device * device, struct mlx5dv_context_attr * attr), (device, attr)) \
    X(struct ibv_cq_ex *, mlx5dv_create_cq, "MLX5_1.1", \
      (struct ibv_context * context, struct ibv_cq_init_attr_ex * cq_attr, \
       struct mlx5dv_cq_init_attr * mlx5_cq_attr), \
      (context, cq_attr, mlx5_cq_attr)) \
    X(struct mlx5dv_devx_obj *, mlx5dv_devx_obj_create, "MLX5_1.7", \
      (struct ibv_context * context, const void *in, size_t inlen, void *out, size_t outlen), \
      (context, in, inlen, out, outlen))

struct run_calls {
#define RUN_MEMBER(result, name, version, parameters, arguments) __typeof__(name) *name;
    RUN_CALLS(RUN_MEMBER)
#undef RUN_MEMBER
};

/* What the second half exports, as RUN_MODULE. */
struct run_module {
    /* First. Both stay valid. `next` has the calls that the program would have got. */
    void (*start)(const struct run_settings *settings, const struct run_calls *next);
    /* A new descriptor of the region's memory, from the daemon, or -1 and errno. */
    int (*open_region)(int flags);
    struct run_calls calls;
};

#define RUN_MODULE rdmad_run_module
#define RUN_MODULE_LIBRARY "rdmad-run-verbs.so"
