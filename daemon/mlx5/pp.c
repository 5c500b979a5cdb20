/* SPDX-License-Identifier: MIT */
/*
 * The pp kind: an entry of the device's packet pacing table.
 *
 * It sends the two commands of mlx5dv_pp_alloc() and mlx5dv_pp_free() itself. When the kernel
 * refuses the second, as it does once the device has gone, the library aborts the process or, if
 * built without assertions, forgets the entry without a word.
 */
#include "daemon/mlx5/pacing.h"
#include "daemon/mlx5/support.h"
#include "prm/sched.h"

#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <string.h>
#include <sys/ioctl.h>

#define PARAMS(X) \
    X(RATE, rate_limit, "Rate that it paces to", .unit = "kbit/s", .required = true, .min = 1, \
      .column = true) \
    RD_BURST(X) \
    X(BOOL, dedicated_index, "Do not share the index with equal entries", .always = true)
RD_PARAMS(params, PARAMS);

#define STATE(X) \
    X(U16, index, "Its place in the table, which a send queue names to be paced", .column = true) \
    X(U32, handle, "The kernel's handle for it")
RD_RESULT(state, STATE);

/* The kernel writes a new object's handle into its attribute. */
static int send_command(struct ibv_context *verbs, uint16_t method, struct ib_uverbs_attr *attrs,
                        size_t count)
{
    size_t size = sizeof(struct ib_uverbs_ioctl_hdr) + count * sizeof(*attrs);
    g_autofree struct ib_uverbs_ioctl_hdr *command = g_malloc0(size);

    command->length = size;
    command->object_id = MLX5_IB_OBJECT_PP;
    command->method_id = method;
    command->num_attrs = count;
    command->driver_id = RDMA_DRIVER_MLX5;
    for (size_t i = 0; i < count; i++) {
        command->attrs[i] = attrs[i];
        command->attrs[i].flags = UVERBS_ATTR_F_MANDATORY;
    }
    if (ioctl(verbs->cmd_fd, RDMA_VERBS_IOCTL, command) < 0)
        return rd_errno();
    memcpy(attrs, command->attrs, count * sizeof(*attrs));
    return 0;
}

static int check(struct rd_call *call)
{
    const struct params *p = call->params;
    int r = rd_need_devx(call, RD_PACING);

    return r < 0 ? r : rd_check_pacing(call, p->rate_limit);
}

static int create(struct rd_call *call)
{
    const struct params *p = call->params;
    struct state *state = call->object->state;
    uint8_t entry[PRM_PP_BYTES] = {0};
    struct ib_uverbs_attr attrs[] = {
        {.attr_id = MLX5_IB_ATTR_PP_OBJ_ALLOC_HANDLE},
        {.attr_id = MLX5_IB_ATTR_PP_OBJ_ALLOC_CTX, .len = sizeof(entry), .data = (uintptr_t)entry},
        {.attr_id = MLX5_IB_ATTR_PP_OBJ_ALLOC_FLAGS,
         .len = sizeof(uint64_t),
         .data = p->dedicated_index ? MLX5DV_PP_ALLOC_FLAGS_DEDICATED_INDEX : 0},
        {.attr_id = MLX5_IB_ATTR_PP_OBJ_ALLOC_INDEX,
         .len = sizeof(state->index),
         .data = (uintptr_t)&state->index},
    };
    int r = rd_need_devx(call, RD_PACING);

    if (r < 0)
        return r;
    prm_set(entry, PRM_PP_RATE_LIMIT, p->rate_limit);
    prm_set(entry, PRM_PP_BURST, p->max_burst_sz);
    prm_set(entry, PRM_PP_TYPICAL_PACKET_SIZE, p->typical_pkt_sz);
    r = send_command(call->verbs, MLX5_IB_METHOD_PP_OBJ_ALLOC, attrs, G_N_ELEMENTS(attrs));
    state->handle = attrs[0].data;
    return rd_name_feature(call, r, RD_PACING);
}

static int destroy(struct rd_call *call)
{
    const struct state *state = call->object->state;
    struct ib_uverbs_attr handle = {.attr_id = MLX5_IB_ATTR_PP_OBJ_DESTROY_HANDLE,
                                    .data = state->handle};

    return send_command(call->verbs, MLX5_IB_METHOD_PP_OBJ_DESTROY, &handle, 1);
}

static const struct rd_kind kind = {
    .name = "pp",
    .doc = "Entry of the packet pacing table: a rate and a burst size (mlx5)",
    .params = params_record,
    .state = state_record,
    .check = check,
    .create = create,
    .destroy = destroy,
};

RD_MODULE(pp, .kind = &kind);
