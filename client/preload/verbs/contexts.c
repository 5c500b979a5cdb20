/* SPDX-License-Identifier: MIT */
/* Opening and closing devices, and making PDs and queues in them. */
#include "client/preload/verbs/contexts.h"

#include "client/preload/verbs/explain.h"
#include "client/preload/verbs/module.h"
#include "client/preload/verbs/polling.h"
#include "client/preload/verbs/region.h"
#include "client/preload/verbs/report.h"

#include <search.h>
#include <stdlib.h>
#include <unistd.h>

static LIST_HEAD(, context) contexts;

static struct context *look_up(const struct ibv_context *verbs)
{
    struct context *context;

    lock_tables();
    LIST_FOREACH (context, &contexts, link) {
        if (context->verbs == verbs)
            break;
    }
    unlock_tables();
    return context;
}

struct context *find_context(struct ibv_context *verbs)
{
    struct context *context = look_up(verbs);

    if (!context && has_options(settings))
        REPORT_OPTION(verbs->device,
                      "The program has opened %s in a way that cannot be followed, such as through "
                      "dlsym(), so the options may have no effect there.",
                      verbs->device->name);
    return context;
}

struct rdmad_region *region_of(struct ibv_context *verbs)
{
    const struct context *context = find_context(verbs);

    return context ? context->region : NULL;
}

static struct ibv_qp *create_qp_ex(struct ibv_context *verbs, struct ibv_qp_init_attr_ex *attr)
{
    struct ibv_qp *qp = look_up(verbs)->create_qp_ex(verbs, attr);

    if (!qp)
        explain_creation(verbs, "QP", errno);
    return qp;
}

static struct ibv_cq_ex *note_new_cq(struct ibv_context *verbs, struct ibv_cq_ex *cq)
{
    if (cq)
        watch_extended_cq(cq);
    else
        explain_creation(verbs, "CQ", errno);
    return cq;
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *verbs, struct ibv_cq_init_attr_ex *attr)
{
    return note_new_cq(verbs, look_up(verbs)->create_cq_ex(verbs, attr));
}

/* The header's inline functions call through the context, so no symbol stands for them. */
static void replace_operations(struct context *context)
{
    struct verbs_context *extended = verbs_get_ctx(context->verbs);

    watch_polls(context->verbs);
    if (extended && extended->create_qp_ex) {
        context->create_qp_ex = extended->create_qp_ex;
        extended->create_qp_ex = create_qp_ex;
    }
    if (extended && extended->create_cq_ex) {
        context->create_cq_ex = extended->create_cq_ex;
        extended->create_cq_ex = create_cq_ex;
    }
}

/* A context that cannot be noted is not handed out, since a region's PD might then be freed. */
static struct ibv_context *add_context(struct ibv_context *verbs)
{
    struct context *context = verbs ? malloc(sizeof(*context)) : NULL;

    if (verbs && !context) {
        next->ibv_close_device(verbs);
        errno = ENOMEM;
    }
    if (!context)
        return NULL;
    *context = (struct context){.verbs = verbs, .pid = getpid()};
    replace_operations(context);
    lock_tables();
    LIST_INSERT_HEAD(&contexts, context, link);
    unlock_tables();
    if (verbs->device->transport_type == IBV_TRANSPORT_IWARP && is_marking(settings))
        REPORT_OPTION(verbs->device, "Traffic on %s is not marked: the kernel connects iWARP QPs.",
                      verbs->device->name);
    return verbs;
}

/* The attachment imports its context through on_ibv_import_device(). */
static struct ibv_context *open_in_region(struct ibv_device *device)
{
    struct rdmad_region *region = attach_on(device);
    struct context *context = region ? look_up(rdmad_region_context(region)) : NULL;

    if (!context) {
        rdmad_region_detach(region);
        return NULL;
    }
    context->region = region;
    return context->verbs;
}

struct ibv_context *on_ibv_open_device(struct ibv_device *device)
{
    return open_in_region(device) ?: add_context(next->ibv_open_device(device));
}

struct ibv_context *on_mlx5dv_open_device(struct ibv_device *device,
                                          struct mlx5dv_context_attr *attr)
{
    return open_in_region(device) ?: add_context(next->mlx5dv_open_device(device, attr));
}

struct ibv_context *on_ibv_import_device(int cmd_fd)
{
    return add_context(next->ibv_import_device(cmd_fd));
}

int on_ibv_close_device(struct ibv_context *verbs)
{
    struct context *context = look_up(verbs);

    /* A detach destroys QPs, which in a forked child are the parent's. It ends by calling this. */
    if (context && context->region && context->pid == getpid()) {
        struct rdmad_region *region = context->region;

        context->region = NULL;
        rdmad_region_detach(region);
        return 0;
    }
    if (context) {
        lock_tables();
        LIST_REMOVE(context, link);
        unlock_tables();
        tdestroy(context->qps, free);
        free(context);
    }
    return next->ibv_close_device(verbs);
}

/* The daemon's registration serves only QPs of its own PD. */
struct ibv_pd *on_ibv_alloc_pd(struct ibv_context *verbs)
{
    const struct rdmad_region *region = region_of(verbs);

    return region ? rdmad_region_pd(region) : next->ibv_alloc_pd(verbs);
}

int on_ibv_dealloc_pd(struct ibv_pd *pd)
{
    const struct rdmad_region *region = region_of(pd->context);

    return region && pd == rdmad_region_pd(region) ? 0 : next->ibv_dealloc_pd(pd);
}

struct ibv_cq *on_ibv_create_cq(struct ibv_context *verbs, int cqe, void *cq_context,
                                struct ibv_comp_channel *channel, int comp_vector)
{
    struct ibv_cq *cq = next->ibv_create_cq(verbs, cqe, cq_context, channel, comp_vector);

    if (!cq)
        explain_creation(verbs, "CQ", errno);
    return cq;
}

struct ibv_cq_ex *on_mlx5dv_create_cq(struct ibv_context *verbs, struct ibv_cq_init_attr_ex *attr,
                                      struct mlx5dv_cq_init_attr *direct)
{
    return note_new_cq(verbs, next->mlx5dv_create_cq(verbs, attr, direct));
}

struct ibv_qp *on_ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
    struct ibv_qp *qp = next->ibv_create_qp(pd, attr);

    if (!qp)
        explain_creation(pd->context, "QP", errno);
    return qp;
}
