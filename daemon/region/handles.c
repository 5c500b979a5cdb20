/* SPDX-License-Identifier: MIT */
/* Listing and destroying uverbs objects by handle. */
#include "daemon/region/handles.h"

#include "protocol/error.h"

#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <string.h>
#include <sys/ioctl.h>

/* An attribute's length has 16 bits. */
#define MOST_LISTED (UINT16_MAX / sizeof(uint32_t))

/* How one type of object is destroyed. Some insist on telling how many events they raised. */
struct destructor {
    uint16_t type, method, handle_attribute;
    uint16_t response_attribute, response_length;
};

#define VERBS(type, method, handle) \
    { \
        UVERBS_OBJECT_##type, UVERBS_METHOD_##method, UVERBS_ATTR_##handle##_HANDLE, 0, 0 \
    }
#define QUEUE(type, counters) \
    { \
        UVERBS_OBJECT_##type, UVERBS_METHOD_##type##_DESTROY, UVERBS_ATTR_DESTROY_##type##_HANDLE, \
            UVERBS_ATTR_DESTROY_##type##_RESP, (counters) * sizeof(uint32_t) \
    }
#define MLX5(type, method, handle) \
    { \
        MLX5_IB_OBJECT_##type, MLX5_IB_METHOD_##method, MLX5_IB_ATTR_##handle##_HANDLE, 0, 0 \
    }

/* Users come before what they use, as far as types can tell. */
static const struct destructor destructors[] = {
    VERBS(FLOW, FLOW_DESTROY, DESTROY_FLOW),
    VERBS(MW, MW_DESTROY, DESTROY_MW),
    QUEUE(QP, 1),
    VERBS(RWQ_IND_TBL, RWQ_IND_TBL_DESTROY, DESTROY_RWQ_IND_TBL),
    QUEUE(WQ, 1),
    VERBS(AH, AH_DESTROY, DESTROY_AH),
    QUEUE(SRQ, 1),
    VERBS(XRCD, XRCD_DESTROY, DESTROY_XRCD),
    MLX5(FLOW_MATCHER, FLOW_MATCHER_DESTROY, FLOW_MATCHER_DESTROY),
    VERBS(FLOW_ACTION, FLOW_ACTION_DESTROY, DESTROY_FLOW_ACTION),
    VERBS(COUNTERS, COUNTERS_DESTROY, DESTROY_COUNTERS),
    MLX5(DEVX_OBJ, DEVX_OBJ_DESTROY, DEVX_OBJ_DESTROY),
    QUEUE(CQ, 2),
    MLX5(DEVX_UMEM, DEVX_UMEM_DEREG, DEVX_UMEM_DEREG),
    VERBS(MR, MR_DESTROY, DESTROY_MR),
    VERBS(DM, DM_FREE, FREE_DM),
    VERBS(PD, PD_DESTROY, DESTROY_PD),
    MLX5(VAR, VAR_OBJ_DESTROY, VAR_OBJ_DESTROY),
    MLX5(PP, PP_OBJ_DESTROY, PP_OBJ_DESTROY),
    MLX5(UAR, UAR_OBJ_DESTROY, UAR_OBJ_DESTROY),
};

static struct ib_uverbs_attr attribute(uint16_t id, uint16_t length, uint64_t data)
{
    return (struct ib_uverbs_attr){
        .attr_id = id, .len = length, .flags = UVERBS_ATTR_F_MANDATORY, .data = data};
}

static int invoke_in(struct rd_ioctl *command, int context_fd, uint16_t type, uint16_t method,
                     const struct ib_uverbs_attr *attributes, uint16_t count)
{
    const struct ib_uverbs_ioctl_hdr header = {
        .length = sizeof(command->header) + count * sizeof(*attributes),
        .object_id = type,
        .method_id = method,
        .num_attrs = count,
        .driver_id = RDMA_DRIVER_MLX5,
    };

    memcpy(command->header, &header, sizeof(header));
    memcpy(command->attributes, attributes, count * sizeof(*attributes));
    return ioctl(context_fd, RDMA_VERBS_IOCTL, command) == 0 ? 0 : rd_errno();
}

static int invoke(int context_fd, uint16_t type, uint16_t method,
                  const struct ib_uverbs_attr *attributes, uint16_t count)
{
    struct rd_ioctl command;

    return invoke_in(&command, context_fd, type, method, attributes, count);
}

/* The DevX methods on objects number their attributes alike: handle, input, output. */
static int exchange(struct rd_ioctl *command, int context_fd, uint16_t method, uint32_t number,
                    const struct rd_bytes *in, const struct rd_bytes *out)
{
    const struct ib_uverbs_attr attributes[] = {
        attribute(MLX5_IB_ATTR_DEVX_OBJ_CREATE_HANDLE, 0, number),
        attribute(MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_IN, in->length, (uintptr_t)in->data),
        attribute(MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_OUT, out->length, (uintptr_t)out->data),
    };

    return invoke_in(command, context_fd, MLX5_IB_OBJECT_DEVX_OBJ, method, attributes,
                     G_N_ELEMENTS(attributes));
}

int rd_handle_create_devx(int context_fd, const struct rd_bytes *in, struct rd_devx_birth *birth)
{
    return exchange(&birth->command, context_fd, MLX5_IB_METHOD_DEVX_OBJ_CREATE, 0, in,
                    &(struct rd_bytes){birth->out, sizeof(birth->out)});
}

bool rd_devx_was_born(const struct rd_devx_birth *birth, struct rd_handle *handle)
{
    const struct ib_uverbs_attr *attributes = birth->command.attributes;

    *handle = (struct rd_handle){MLX5_IB_OBJECT_DEVX_OBJ, attributes[0].data};
    return attributes[2].flags & UVERBS_ATTR_F_VALID_OUTPUT &&
           prm_get(birth->out, PRM_OUT_STATUS) == PRM_STATUS_OK;
}

int rd_handle_modify(int context_fd, uint32_t number, const struct rd_bytes *in,
                     const struct rd_bytes *out)
{
    struct rd_ioctl command;

    return exchange(&command, context_fd, MLX5_IB_METHOD_DEVX_OBJ_MODIFY, number, in, out);
}

int rd_handle_query(int context_fd, uint32_t number, const struct rd_bytes *in,
                    const struct rd_bytes *out)
{
    struct rd_ioctl command;

    return exchange(&command, context_fd, MLX5_IB_METHOD_DEVX_OBJ_QUERY, number, in, out);
}

GArray *rd_handles_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(struct rd_handle));
}

/* handles->len if it is not there. */
static guint find(const GArray *handles, struct rd_handle handle, guint from)
{
    for (; from < handles->len; from++) {
        const struct rd_handle *other = &g_array_index(handles, struct rd_handle, from);

        if (other->type == handle.type && other->number == handle.number)
            break;
    }
    return from;
}

bool rd_handles_contain(const GArray *handles, struct rd_handle handle)
{
    return find(handles, handle, 0) < handles->len;
}

void rd_handles_remove(GArray *handles, struct rd_handle handle)
{
    for (guint i = 0; (i = find(handles, handle, i)) < handles->len;)
        g_array_remove_index_fast(handles, i);
}

int rd_handles_list(int context_fd, uint16_t type, GArray *handles)
{
    g_autofree uint32_t *numbers = g_new0(uint32_t, MOST_LISTED);
    uint32_t count = 0;
    const struct ib_uverbs_attr attributes[] = {
        attribute(UVERBS_ATTR_INFO_OBJECT_ID, sizeof(uint64_t), type),
        attribute(UVERBS_ATTR_INFO_TOTAL_HANDLES, sizeof(count), (uintptr_t)&count),
        attribute(UVERBS_ATTR_INFO_HANDLES_LIST, MOST_LISTED * sizeof(*numbers),
                  (uintptr_t)numbers),
    };
    int r = invoke(context_fd, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INFO_HANDLES, attributes,
                   G_N_ELEMENTS(attributes));

    for (uint32_t i = 0; r == 0 && i < MIN(count, MOST_LISTED); i++)
        g_array_append_val(handles, ((struct rd_handle){type, numbers[i]}));
    return r == -EINVAL ? 0 : r;
}

int rd_handle_destroy(int context_fd, struct rd_handle handle)
{
    for (size_t i = 0; i < G_N_ELEMENTS(destructors); i++) {
        const struct destructor *how = &destructors[i];
        uint64_t response = 0;
        const struct ib_uverbs_attr attributes[] = {
            attribute(how->handle_attribute, 0, handle.number),
            attribute(how->response_attribute, how->response_length, (uintptr_t)&response),
        };

        if (how->type == handle.type)
            return invoke(context_fd, how->type, how->method, attributes,
                          how->response_length ? 2 : 1);
    }
    return -EINVAL;
}

struct tally {
    uint32_t destroyed, stuck;
};

static void sweep_type(int context_fd, uint16_t type, const GArray *spared, struct tally *tally)
{
    g_autoptr(GArray) handles = rd_handles_new();

    /* What cannot even be listed counts as one. */
    if (rd_handles_list(context_fd, type, handles) < 0)
        tally->stuck++;
    for (guint i = 0; i < handles->len; i++) {
        struct rd_handle handle = g_array_index(handles, struct rd_handle, i);

        if (rd_handles_contain(spared, handle))
            continue;
        if (rd_handle_destroy(context_fd, handle) == 0)
            tally->destroyed++;
        else
            tally->stuck++;
    }
}

uint32_t rd_handles_sweep(int context_fd, const GArray *spared)
{
    struct tally tally;

    /* Again, since DevX objects use each other in any order, and a list may have been cut short. */
    do {
        tally = (struct tally){0};
        for (size_t i = 0; i < G_N_ELEMENTS(destructors); i++)
            sweep_type(context_fd, destructors[i].type, spared, &tally);
    } while (tally.destroyed > 0);
    return tally.stuck;
}
