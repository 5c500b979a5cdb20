/* SPDX-License-Identifier: MIT */
/* Uses imported objects through the libraries, as an application would. */
#include "tests/regions/importer.h"

#include "common/prm/command.h"
#include "common/prm/counter.h"
#include "common/prm/cq.h"

#include <infiniband/mlx5dv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define TEXT_BYTES 8

static int use_dm(struct ibv_dm *dm, const char *action, const char *text)
{
    char bytes[TEXT_BYTES + 1] = {0};

    if (strcmp(action, "write") == 0) {
        snprintf(bytes, sizeof(bytes), "%s", text);
        return -ibv_memcpy_to_dm(dm, 0, bytes, TEXT_BYTES);
    }
    /* What an attacher must never do: its handle then stands for other memory. */
    if (strcmp(action, "replace") == 0) {
        struct ibv_dm *again = ibv_import_dm(dm->context, dm->handle);
        struct ibv_alloc_dm_attr attr = {.length = strtoul(text, NULL, 0)};

        if (!again || ibv_free_dm(again) != 0)
            return -EIO;
        return !attr.length || ibv_alloc_dm(dm->context, &attr) ? 0 : -EIO;
    }

    int r = -ibv_memcpy_from_dm(bytes, dm, 0, TEXT_BYTES);

    printf("%s ", bytes);
    return r;
}

static int use_var(struct ibv_context *context, const struct mlx5dv_var *var)
{
    void *page = mmap(NULL, var->length, PROT_WRITE, MAP_SHARED, context->cmd_fd, var->mmap_off);

    printf("%u ", var->page_id);
    return page == MAP_FAILED ? -errno : munmap(page, var->length);
}

/* Makes a CQ whose ring and doorbell record lie in it, and leaves that behind. */
static int use_umem(struct ibv_context *context, const struct mlx5dv_devx_umem *umem)
{
    struct mlx5dv_devx_uar *uar = mlx5dv_devx_alloc_uar(context, MLX5DV_UAR_ALLOC_TYPE_NC);
    uint8_t in[PRM_CQ_BYTES] = {0}, out[PRM_HEADER_BYTES];
    uint32_t eqn;

    if (!uar || mlx5dv_devx_query_eqn(context, 0, &eqn) != 0)
        return -EIO;
    prm_set(in, PRM_IN_OPCODE, PRM_OP_CREATE_CQ);
    prm_set(in, PRM_CQC_LOG_SIZE, 1);
    prm_set(in, PRM_CQC_UAR_PAGE, uar->page_id);
    prm_set(in, PRM_CQC_EQN, eqn);
    prm_set(in, PRM_CQC_DBR_UMEM_ID, umem->umem_id);
    prm_set(in, PRM_CQC_DBR_OFFSET, 1024);
    prm_set(in, PRM_CREATE_CQ_UMEM_ID, umem->umem_id);
    printf("%u ", umem->umem_id);
    return mlx5dv_devx_obj_create(context, in, sizeof(in), out, sizeof(out)) ? 0 : -errno;
}

/* The kernel takes the query only if the handle is that counter's. */
static int use_counter(struct mlx5dv_devx_obj *counter, uint32_t number)
{
    uint8_t in[PRM_QUERY_COUNTER_IN_BYTES] = {0}, out[PRM_HEADER_BYTES + PRM_TRAFFIC_BYTES];

    prm_set(in, PRM_IN_OPCODE, PRM_OP_QUERY_FLOW_COUNTER);
    prm_set(in, PRM_QUERY_COUNTER_ID, number);
    return -mlx5dv_devx_obj_query(counter, in, sizeof(in), out, sizeof(out));
}

int import_and_use(struct rdmad_region *region, const char *(*word)(void))
{
    enum rdmad_import_kind kind = strtoul(word(), NULL, 0);
    struct rdmad_attach_error error;
    struct rdmad_import import;
    int r = rdmad_region_import(NULL, region, kind, word(), &import, &error);
    const char *action = word();

    if (r < 0) {
        printf("%s ", error.message);
        return r;
    }
    printf("%u %zu %zu ", import.number, import.offset, import.length);
    if (kind == RDMAD_IMPORT_DM)
        return use_dm(import.dm, action, word());
    if (kind == RDMAD_IMPORT_VAR)
        return use_var(rdmad_region_context(region), import.var);
    if (kind == RDMAD_IMPORT_UMEM)
        return use_umem(rdmad_region_context(region), import.umem);
    return use_counter(import.devx_obj, import.number);
}
