/* SPDX-License-Identifier: MIT */
/*
 * Makes it safe to address a region by offsets. Providers take the address in a work request for a
 * pointer in two cases: when they copy an inline send, and when libmlx5 copies a small message out
 * of its completion. So inline sends are translated on their way to the provider, and QPs do not
 * scatter to the CQE.
 */
#include "client/verbs/offsets.h"

#include <infiniband/mlx5dv.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/mlx5-abi.h>
#include <stdlib.h>

/* No provider takes more entries in an inline send. */
#define MAX_INLINE_SGES 256

typedef int post_send_fn(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);

/* One for each context with offsets. They are reused and never freed, so a post takes no lock. */
struct translator {
    struct translator *next;
    struct ibv_context *context; /* changed atomically; NULL in a spare one */
    post_send_fn *post_send;     /* the provider's */
    struct rdmad_region *regions;
};

static pthread_rwlock_t regions_lock = PTHREAD_RWLOCK_INITIALIZER;
static struct translator *translators;

static struct translator *find_translator(const struct ibv_context *context)
{
    struct translator *translator = __atomic_load_n(&translators, __ATOMIC_ACQUIRE);

    while (translator && __atomic_load_n(&translator->context, __ATOMIC_ACQUIRE) != context)
        translator = translator->next;
    return translator;
}

/* An inline send needs no key, so an entry may as well point to memory of the program's own. */
static struct ibv_sge as_pointer(const struct translator *translator, struct ibv_sge sge)
{
    for (const struct rdmad_region *region = translator->regions; region;
         region = region->next_with_offsets) {
        if (sge.lkey == region->mr->lkey && sge.addr <= region->size &&
            sge.length <= region->size - sge.addr) {
            sge.addr += (uintptr_t)region->address;
            break;
        }
    }
    return sge;
}

/* Posts a copy, since the caller's request may be constant or in use by another thread. */
static int post_one(const struct translator *translator, struct ibv_qp *qp, struct ibv_send_wr wr)
{
    struct ibv_sge sges[MAX_INLINE_SGES];
    struct ibv_send_wr *bad;

    wr.next = NULL;
    /* Providers ignore the flag on a read or an atomic, whose entries the device writes to. */
    if ((wr.send_flags & IBV_SEND_INLINE) && wr.opcode != IBV_WR_RDMA_READ &&
        wr.opcode != IBV_WR_ATOMIC_CMP_AND_SWP && wr.opcode != IBV_WR_ATOMIC_FETCH_AND_ADD) {
        if (wr.num_sge > MAX_INLINE_SGES)
            return EINVAL;
        pthread_rwlock_rdlock(&regions_lock);
        for (int i = 0; i < wr.num_sge; i++)
            sges[i] = as_pointer(translator, wr.sg_list[i]);
        pthread_rwlock_unlock(&regions_lock);
        wr.sg_list = sges;
    }
    return translator->post_send(qp, &wr, &bad);
}

static bool has_inline(const struct ibv_send_wr *wr)
{
    while (wr && !(wr->send_flags & IBV_SEND_INLINE))
        wr = wr->next;
    return wr != NULL;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
    const struct translator *translator = find_translator(qp->context);

    if (!has_inline(wr))
        return translator->post_send(qp, wr, bad);
    for (; wr; wr = wr->next) {
        int r = post_one(translator, qp, *wr);

        if (r != 0) {
            *bad = wr;
            return r;
        }
    }
    return 0;
}

static struct translator *add_translator(struct ibv_context *context)
{
    struct translator *translator = find_translator(NULL);

    if (!translator) {
        translator = calloc(1, sizeof(*translator));
        if (!translator)
            return NULL;
        translator->next = translators;
        __atomic_store_n(&translators, translator, __ATOMIC_RELEASE);
    }
    translator->post_send = context->ops.post_send;
    __atomic_store_n(&translator->context, context, __ATOMIC_RELEASE);
    context->ops.post_send = post_send;
    return translator;
}

int offsets_add(struct rdmad_region *region)
{
    if (region->iova)
        return 0;
    pthread_rwlock_wrlock(&regions_lock);

    struct translator *translator = find_translator(region->context);

    if (!translator)
        translator = add_translator(region->context);
    if (translator) {
        region->next_with_offsets = translator->regions;
        translator->regions = region;
    }
    pthread_rwlock_unlock(&regions_lock);
    return translator ? 0 : -ENOMEM;
}

void offsets_remove(struct rdmad_region *region)
{
    if (!region->context)
        return;
    pthread_rwlock_wrlock(&regions_lock);

    struct translator *translator = find_translator(region->context);
    struct rdmad_region **link = translator ? &translator->regions : NULL;

    while (link && *link && *link != region)
        link = &(*link)->next_with_offsets;
    if (link && *link) {
        *link = region->next_with_offsets;
        if (!translator->regions) {
            region->context->ops.post_send = translator->post_send;
            __atomic_store_n(&translator->context, NULL, __ATOMIC_RELEASE);
        }
    }
    pthread_rwlock_unlock(&regions_lock);
}

static bool is_any_attached(void)
{
    const struct translator *translator = __atomic_load_n(&translators, __ATOMIC_ACQUIRE);

    while (translator && !__atomic_load_n(&translator->context, __ATOMIC_ACQUIRE))
        translator = translator->next;
    return translator != NULL;
}

static const struct ib_uverbs_attr *attribute_of(const struct ib_uverbs_ioctl_hdr *command,
                                                 uint16_t id)
{
    for (size_t i = 0; i < command->num_attrs; i++) {
        if (command->attrs[i].attr_id == id)
            return &command->attrs[i];
    }
    return NULL;
}

/* Before Linux 5.8 there is only the write() command, inside INVOKE_WRITE. */
static bool creates_qp(const struct ib_uverbs_ioctl_hdr *command)
{
    if (command->object_id != UVERBS_OBJECT_DEVICE ||
        command->method_id != UVERBS_METHOD_INVOKE_WRITE)
        return command->object_id == UVERBS_OBJECT_QP &&
               command->method_id == UVERBS_METHOD_QP_CREATE;

    const struct ib_uverbs_attr *older = attribute_of(command, UVERBS_ATTR_WRITE_CMD);

    return older &&
           (older->data == IB_USER_VERBS_CMD_CREATE_QP ||
            older->data == (IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_CREATE_QP));
}

void offsets_amend_command(const struct ib_uverbs_ioctl_hdr *command)
{
    if (command->driver_id != RDMA_DRIVER_MLX5 || !creates_qp(command) || !is_any_attached())
        return;

    const struct ib_uverbs_attr *input = attribute_of(command, UVERBS_ATTR_UHW_IN);

    /* An RSS QP has a longer input, of another form. */
    if (!input || input->len < offsetof(struct mlx5_ib_create_qp, uidx) ||
        input->len >= sizeof(struct mlx5_ib_create_qp_rss))
        return;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    ((struct mlx5_ib_create_qp *)(uintptr_t)input->data)->flags &=
        ~(MLX5_QP_FLAG_SCATTER_CQE | MLX5_QP_FLAG_ALLOW_SCATTER_CQE);
}

struct ibv_qp *create_safe_qp(const struct rdmad_region *region, struct ibv_qp_init_attr *attr)
{
    if (region->iova || !mlx5dv_is_supported(region->context->device))
        return ibv_create_qp(region->pd, attr);

    struct ibv_qp_init_attr_ex extended = {
        .qp_context = attr->qp_context,
        .send_cq = attr->send_cq,
        .recv_cq = attr->recv_cq,
        .srq = attr->srq,
        .cap = attr->cap,
        .qp_type = attr->qp_type,
        .sq_sig_all = attr->sq_sig_all,
        .comp_mask = IBV_QP_INIT_ATTR_PD,
        .pd = region->pd,
    };
    struct mlx5dv_qp_init_attr direct = {
        .comp_mask = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS,
        .create_flags = MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE,
    };
    struct ibv_qp *qp = mlx5dv_create_qp(region->context, &extended, &direct);

    if (qp)
        attr->cap = extended.cap;
    return qp;
}
