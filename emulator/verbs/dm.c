/* SPDX-License-Identifier: MIT */
/* Device memory. */

#include "emulator/verbs/icm.h"
#include "emulator/verbs/mkey.h"

enum {
    BLOCK_BYTES = 64,
    MAX_LOG_ALIGNMENT = 12,
};

static void release_dm(struct object *object)
{
    struct dm *dm = (struct dm *)object;

    context_remove_mappings(object->context, dm->pages);
    pages_free(dm->pages);
}

static void dump_dm(const struct object *object, json_object *to)
{
    const struct dm *dm = (const struct dm *)object;

    dump_number(to, "length", dm->length);
    if (dm->icm_address)
        dump_hex(to, "icm_address", dm->icm_address);
    dump_number(to, "log_align_req", dm->log_alignment);
    dump_number(to, "mapped_operations", dm->mapped_operations);
}

const struct object_type dm_type = {
    .name = "dm",
    .size = sizeof(struct dm),
    .uverbs_id = UVERBS_OBJECT_DM,
    .release = release_dm,
    .dump = dump_dm,
};

static uint64_t bytes_in_use(const struct device *device)
{
    g_autoptr(GList) all = objects_of_type(device, &dm_type);
    uint64_t bytes = 0;

    for (GList *link = all; link; link = link->next) {
        const struct dm *dm = link->data;

        bytes += dm->type == MLX5_IB_UAPI_DM_TYPE_MEMIC ? round_up(dm->length, BLOCK_BYTES) : 0;
    }
    return bytes;
}

static const struct {
    uint64_t start;
    unsigned log_size;
} memories[] = {
    [MLX5_IB_UAPI_DM_TYPE_STEERING_SW_ICM] = {ICM_STEERING, LOG_STEERING_BYTES},
    [MLX5_IB_UAPI_DM_TYPE_HEADER_MODIFY_SW_ICM] = {ICM_REWRITE, LOG_REWRITE_BYTES},
    [MLX5_IB_UAPI_DM_TYPE_HEADER_MODIFY_PATTERN_SW_ICM] = {ICM_PATTERN, LOG_REWRITE_BYTES},
};

static bool is_taken(const GList *all, uint64_t address, uint64_t length)
{
    for (; all; all = all->next) {
        const struct dm *dm = all->data;

        if (dm->icm_address < address + length && address < dm->icm_address + dm->length)
            return true;
    }
    return false;
}

/* As in the kernel, a block is a power of two, and aligned to its size. */
static int icm_place(struct call *call, struct dm *dm)
{
    g_autoptr(GList) all = objects_of_type(call->device, &dm_type);
    uint64_t start, size;

    if (dm->type >= G_N_ELEMENTS(memories) || !call->device->attr[ATTR_SW_STEERING])
        return -EOPNOTSUPP;
    if (!call_is_capable(call, CAP_SYS_RAWIO) || !call_is_capable(call, CAP_NET_RAW))
        return -EPERM;
    start = memories[dm->type].start;
    size = BIT(memories[dm->type].log_size);
    if (!dm->length || dm->length > size)
        return dm->length ? -ENOMEM : -EINVAL;
    dm->length = round_up_power_of_2(MAX(dm->length, BIT(LOG_GRANULARITY)));
    for (uint64_t address = start; address < start + size; address += dm->length) {
        if (!is_taken(all, address, dm->length)) {
            dm->icm_address = address;
            return 0;
        }
    }
    return -ENOMEM;
}

/* Steering memory cannot be mapped: it is reached through an MR. */
static int alloc_icm(struct call *call)
{
    struct dm *dm = call_create_at(call, UVERBS_ATTR_ALLOC_DM_HANDLE, &dm_type);
    int error;

    dm->type = call_number(call, MLX5_IB_ATTR_ALLOC_DM_REQ_TYPE);
    dm->length = call_number(call, UVERBS_ATTR_ALLOC_DM_LENGTH);
    error = icm_place(call, dm);
    if (error)
        return error;
    dm->pages = pages_new("rdmad-emu-icm", dm->length);
    call_write_u64(call, MLX5_IB_ATTR_ALLOC_DM_RESP_START_OFFSET, dm->icm_address);
    return dm->pages ? 0 : -ENOMEM;
}

static int alloc_dm(struct call *call)
{
    uint64_t length = call_number(call, UVERBS_ATTR_ALLOC_DM_LENGTH);
    uint32_t log_alignment = call_number(call, UVERBS_ATTR_ALLOC_DM_ALIGNMENT);
    uint64_t capacity = call->device->attr[ATTR_MAX_DM_SIZE];
    struct dm *dm;
    int index;

    if (call_number(call, MLX5_IB_ATTR_ALLOC_DM_REQ_TYPE) != MLX5_IB_UAPI_DM_TYPE_MEMIC)
        return alloc_icm(call);
    if (!capacity)
        return -EOPNOTSUPP;
    if (!length || length > capacity || log_alignment > MAX_LOG_ALIGNMENT)
        return -EINVAL;
    if (!range_fits(bytes_in_use(call->device), length, capacity))
        return -ENOMEM;
    dm = call_create_at(call, UVERBS_ATTR_ALLOC_DM_HANDLE, &dm_type);
    dm->length = length;
    dm->log_alignment = log_alignment;
    dm->pages = pages_new("rdmad-emu-dm", length);
    index = dm->pages ? context_add_mapping(call->context, MLX5_IB_MMAP_DEVICE_MEM, dm->pages)
                      : -ENOMEM;
    if (index < 0)
        return index;
    dm->page_index = index;
    call_write_u64(call, MLX5_IB_ATTR_ALLOC_DM_RESP_START_OFFSET, 0);
    call_write_u16(call, MLX5_IB_ATTR_ALLOC_DM_RESP_PAGE_INDEX, dm->page_index);
    return 0;
}

static int query_dm(struct call *call)
{
    const struct dm *dm = call_object(call, MLX5_IB_ATTR_QUERY_DM_REQ_HANDLE, &dm_type);

    if (!dm)
        return -ENOENT;
    if (dm->icm_address)
        return -EOPNOTSUPP;
    call_write_u64(call, MLX5_IB_ATTR_QUERY_DM_RESP_START_OFFSET, 0);
    call_write_u16(call, MLX5_IB_ATTR_QUERY_DM_RESP_PAGE_INDEX, dm->page_index);
    call_write_u64(call, MLX5_IB_ATTR_QUERY_DM_RESP_LENGTH, dm->length);
    return 0;
}

/* Loads and stores cannot be trapped, so an operation's address is one more view of the memory. */
static int map_dm_op_addr(struct call *call)
{
    struct dm *dm = call_object(call, MLX5_IB_ATTR_DM_MAP_OP_ADDR_REQ_HANDLE, &dm_type);
    uint64_t op = call_number(call, MLX5_IB_ATTR_DM_MAP_OP_ADDR_REQ_OP);

    if (!dm)
        return -ENOENT;
    if (dm->icm_address || op >= G_N_ELEMENTS(dm->operation_pages) ||
        !(call->device->attr[ATTR_DM_OPERATIONS] & BIT(op)))
        return -EOPNOTSUPP;
    if (!(dm->mapped_operations & BIT(op))) {
        int index = context_add_mapping(call->context, MLX5_IB_MMAP_DEVICE_MEM, dm->pages);

        if (index < 0)
            return index;
        dm->operation_pages[op] = index;
        dm->mapped_operations |= BIT(op);
    }
    call_write_u64(call, MLX5_IB_ATTR_DM_MAP_OP_ADDR_RESP_START_OFFSET, 0);
    call_write_u16(call, MLX5_IB_ATTR_DM_MAP_OP_ADDR_RESP_PAGE_INDEX, dm->operation_pages[op]);
    return 0;
}

static const struct method methods[] = {
    {"alloc_dm", UVERBS_OBJECT_DM, UVERBS_METHOD_DM_ALLOC, .run = alloc_dm},
    {"query_dm", UVERBS_OBJECT_DM, MLX5_IB_METHOD_DM_QUERY, .run = query_dm},
    {"map_dm_op_addr", UVERBS_OBJECT_DM, MLX5_IB_METHOD_DM_MAP_OP_ADDR, .run = map_dm_op_addr},
    {"free_dm", UVERBS_OBJECT_DM, UVERBS_METHOD_DM_FREE, .run = call_destroy},
    {0},
};

RD_MODULE(dm, .methods = methods);
