/* SPDX-License-Identifier: MIT */
/* Opening and importing a context, and its event descriptors and doorbell pages. */

#include "emulator/core/ucaps.h"
#include "emulator/verbs/mkey.h"
#include "emulator/verbs/queues.h"

enum {
    /* The kernel hands out offsets from here on; lower mmap commands have fixed meanings. */
    MMAP_UAR = 9,
    BLUEFLAME_REGISTER_BYTES = 512,
    CAN_UPDATE_MKEY_TAG = 1 << 5, /* older kernel headers have no name for it */
};

struct uar {
    struct object object;
    struct pages *pages;
    bool non_cached;
};

static void describe_context(struct call *call, uint16_t id)
{
    const uint64_t *attr = call->device->attr;
    struct mlx5_ib_alloc_ucontext_resp reply = {
        .qp_tab_size = attr[ATTR_MAX_QP],
        .bf_reg_size = BLUEFLAME_REGISTER_BYTES,
        .tot_bfregs = 0, /* doorbell pages are objects, without which there is no import */
        .cache_line_size = 64,
        .max_sq_desc_sz = MAX_SEND_WQE_BYTES,
        .max_rq_desc_sz = MAX_RECV_WQE_BYTES,
        .max_send_wqebb = attr[ATTR_MAX_QP_WR],
        .max_recv_wr = attr[ATTR_MAX_QP_WR],
        .max_srq_recv_wr = attr[ATTR_MAX_SRQ_WR] + 1,
        .num_ports = 1,
        .comp_mask = MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_SQD2RTS | CAN_UPDATE_MKEY_TAG,
        .response_length = call_reply_length(call, id, sizeof(reply)),
        .cqe_version = 1,
        .cmds_supp_uhw = MLX5_USER_CMDS_SUPP_UHW_QUERY_DEVICE | MLX5_USER_CMDS_SUPP_UHW_CREATE_AH,
        .eth_min_inline = MLX5_USER_INLINE_MODE_NONE,
        .log_uar_size = g_bit_storage(page_size()) - 1,
        .num_uars_per_page = 1,
    };

    if (attr[ATTR_CLOCK]) {
        reply.comp_mask |= MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_CORE_CLOCK_OFFSET;
        reply.clock_info_versions = BIT(MLX5_IB_CLOCK_INFO_V1);
    }
    if (attr[ATTR_NULL_MR]) {
        reply.comp_mask |= MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_DUMP_FILL_MKEY;
        reply.dump_fill_mkey = NULL_MKEY;
    }
    CALL_WRITE(call, id, reply);
    /* QUERY_CONTEXT numbers these two alike. */
    call_write_u32(call, UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS, attr[ATTR_NUM_COMP_VECTORS]);
    call_write_u64(call, UVERBS_ATTR_GET_CONTEXT_CORE_SUPPORT,
                   IB_UVERBS_CORE_SUPPORT_OPTIONAL_MR_ACCESS);
}

static int get_context(struct call *call)
{
    struct mlx5_ib_alloc_ucontext_req_v2 request;
    struct context *context = call->context;
    int error;

    CALL_READ(call, UVERBS_ATTR_UHW_IN, request);
    if (context->allocated)
        return -EINVAL;
    error = ucaps_take(call);
    if (error)
        return error;
    if (request.flags & ~MLX5_IB_ALLOC_UCTX_DEVX || !(request.lib_caps & MLX5_LIB_CAP_DYN_UAR))
        return -EOPNOTSUPP;
    if (request.flags & MLX5_IB_ALLOC_UCTX_DEVX && !call->device->attr[ATTR_DEVX])
        return -EINVAL;
    context->allocated = true;
    context->devx = request.flags & MLX5_IB_ALLOC_UCTX_DEVX;
    context->opener = call->process->pid;
    context->opening_thread = call_thread(call);
    context->capabilities = call->request.capabilities;
    describe_context(call, UVERBS_ATTR_UHW_OUT);
    return 0;
}

static int query_context(struct call *call)
{
    describe_context(call, MLX5_IB_ATTR_QUERY_CONTEXT_RESP_UCTX);
    return 0;
}

static int info_handles(struct call *call)
{
    const GPtrArray *objects = call->context->objects;
    uint64_t wanted = call_number(call, UVERBS_ATTR_INFO_OBJECT_ID);
    size_t capacity = call_length(call, UVERBS_ATTR_INFO_HANDLES_LIST) / sizeof(uint32_t);
    g_autofree uint32_t *handles = g_new(uint32_t, capacity);
    uint32_t count = 0;

    if (!capacity)
        return -EINVAL;
    for (uint32_t handle = 0; handle < objects->len; handle++) {
        const struct object *object = objects->pdata[handle];

        if (!object || object_uverbs_id(object) != wanted)
            continue;
        if (count == capacity)
            break;
        handles[count++] = handle;
    }
    call_write(call, UVERBS_ATTR_INFO_HANDLES_LIST, handles, count * sizeof(*handles));
    call_write_u32(call, UVERBS_ATTR_INFO_TOTAL_HANDLES, count);
    return 0;
}

static int alloc_async_fd(struct call *call)
{
    return call_return_fd(call, UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE,
                          channel_open(call->context, CHANNEL_ASYNC));
}

static int create_comp_channel(struct call *call)
{
    return call_return_fd(call, UVERBS_ATTR_CORE_OUT,
                          channel_open(call->context, CHANNEL_COMPLETION));
}

static void release_uar(struct object *object)
{
    struct uar *uar = (struct uar *)object;

    g_queue_remove(&object->context->doorbells, uar->pages);
    context_remove_mappings(object->context, uar->pages);
    pages_free(uar->pages);
}

static void dump_uar(const struct object *object, json_object *to)
{
    dump_bool(to, "non_cached", ((const struct uar *)object)->non_cached);
}

const struct object_type uar_type = {
    .name = "uar",
    .size = sizeof(struct uar),
    .uverbs_id = MLX5_IB_OBJECT_UAR,
    .destroy_command = "free_uar",
    .release = release_uar,
    .dump = dump_uar,
};

static int alloc_uar(struct call *call)
{
    uint64_t type = call_number(call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_TYPE);
    struct uar *uar;
    int index;

    if (type > MLX5_IB_UAPI_UAR_ALLOC_TYPE_NC)
        return -EOPNOTSUPP;
    uar = call_create_at(call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE, &uar_type);
    uar->non_cached = type == MLX5_IB_UAPI_UAR_ALLOC_TYPE_NC;
    uar->pages = pages_new("rdmad-emu-uar", 1);
    index = uar->pages ? context_add_mapping(call->context, MMAP_UAR, uar->pages) : -ENOMEM;
    if (index < 0)
        return index;
    g_queue_push_tail(&call->context->doorbells, uar->pages);
    call_write_u64(call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET, mapping_offset(MMAP_UAR, index));
    call_write_u32(call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH, uar->pages->size);
    call_write_u32(call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, uar->object.number);
    return 0;
}

static const struct method methods[] = {
    {"open", UVERBS_OBJECT_DEVICE, UVERBS_METHOD_GET_CONTEXT, .run = get_context},
    {"query_context", UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_CONTEXT, .run = query_context},
    {"info_handles", UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INFO_HANDLES, .run = info_handles},
    {"alloc_async_fd", UVERBS_OBJECT_ASYNC_EVENT, UVERBS_METHOD_ASYNC_EVENT_ALLOC,
     .run = alloc_async_fd},
    {"create_comp_channel", WRITE_COMMAND, IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL,
     .run = create_comp_channel},
    {"alloc_uar", MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_ALLOC, .run = alloc_uar},
    {"free_uar", MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_DESTROY, .run = call_destroy},
    {0},
};

RD_MODULE(ucontext, .methods = methods);
