/* SPDX-License-Identifier: MIT */
/* Registering memory. */
#include "client/preload/verbs/contexts.h"
#include "client/preload/verbs/explain.h"
#include "client/preload/verbs/module.h"
#include "client/preload/verbs/region.h"

struct ibv_mr *on_ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                   unsigned int access)
{
    struct rdmad_region *region = region_of(pd->context);
    struct ibv_mr *mr =
        iova == (uintptr_t)addr ? borrow_registration(region, pd, addr, length, access) : NULL;

    if (!mr)
        mr = next->ibv_reg_mr_iova2(pd, addr, length, iova, access);
    if (!mr)
        explain_registration(pd->context, addr, length, access, errno);
    return mr;
}

/* libibverbs defines these two in the same way. Its own would explain a failure twice. */

struct ibv_mr *on_ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
    return on_ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, access);
}

struct ibv_mr *on_ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                  int access)
{
    return on_ibv_reg_mr_iova2(pd, addr, length, iova, access);
}

struct ibv_mr *on_ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
                                    uint64_t iova, int fd, int access)
{
    struct ibv_mr *mr = next->ibv_reg_dmabuf_mr(pd, offset, length, iova, fd, access);

    /* With no descriptor, NCCL and UCX only ask whether the call exists. */
    if (!mr && fd >= 0)
        explain_dmabuf_registration(pd->context, length, errno);
    return mr;
}

int on_ibv_dereg_mr(struct ibv_mr *mr)
{
    const struct rdmad_region *region = region_of(mr->context);
    const struct ibv_mr *daemons = region ? rdmad_region_mr(region) : NULL;

    /* A null MR has no handle, so its 0 may equal the daemon's. */
    if (!daemons || mr->handle != daemons->handle || mr->lkey != daemons->lkey)
        return next->ibv_dereg_mr(mr);
    ibv_unimport_mr(mr);
    return 0;
}
