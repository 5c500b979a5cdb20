/* SPDX-License-Identifier: MIT */
/* Registers memory for DevX. */

#include "emulator/firmware/umem.h"

#include "emulator/verbs/backing.h"
#include "emulator/verbs/mkey.h"

struct umem {
    struct object object;
    struct backing backing;
    bool is_dmabuf;
    uint64_t address; /* in its creator; of a dma-buf, the offset in that */
    uint64_t length, page_sizes;
    unsigned rights;
};

static void release_umem(struct object *object)
{
    backing_release(&((struct umem *)object)->backing);
}

static void dump_umem(const struct object *object, json_object *to)
{
    const struct umem *umem = (const struct umem *)object;

    dump_string(to, "backing", umem->is_dmabuf ? "dmabuf" : umem->backing.kind);
    dump_number(to, "length", umem->length);
    dump_access(to, "access", umem->rights);
    dump_hex(to, "pgsz_bitmap", umem->page_sizes);
}

const struct object_type umem_type = {
    .name = "umem",
    .size = sizeof(struct umem),
    .uverbs_id = MLX5_IB_OBJECT_DEVX_UMEM,
    .destroy_command = "destroy_umem",
    .release = release_umem,
    .dump = dump_umem,
};

static struct umem *find_range(const struct mailbox *box, struct umem_range range)
{
    struct umem *umem = mailbox_use(box, &umem_type, range.id);

    return umem && range_fits(range.offset, range.length, umem->length) ? umem : NULL;
}

struct object *umem_use(const struct mailbox *box, struct umem_range range)
{
    return (struct object *)find_range(box, range);
}

void umem_create(struct mailbox *box, uint64_t address, uint64_t length, unsigned rights)
{
    struct umem *umem = mailbox_create(box, &umem_type, 1);

    umem->address = address;
    umem->length = length;
    umem->rights = rights;
    backing_borrow(&umem->backing, "iommu", process_ref(box->process), address);
}

bool umem_transfer(const struct object *object, uint64_t offset, void *data, size_t size,
                   bool write)
{
    const struct umem *umem = (const struct umem *)object;

    return (!write || umem->rights & IBV_ACCESS_LOCAL_WRITE) &&
           backing_transfer(&umem->backing, offset, data, size, write);
}

enum prm_status umem_place_queue(const struct mailbox *box, struct umem_range entries,
                                 struct umem_range record, __u64 *entries_address,
                                 __u64 *record_address)
{
    const struct umem *first = find_range(box, entries), *second = find_range(box, record);
    struct process *process;

    if (!first || !second)
        return PRM_STATUS_BAD_RESOURCE;
    /* Prefer the backing: like pinned pages, a shared one outlives the process that gave it. */
    if (first->backing.process == second->backing.process) {
        process = first->backing.process;
        *entries_address = first->backing.address + entries.offset;
        *record_address = second->backing.address + record.offset;
    } else if (!first->is_dmabuf && !second->is_dmabuf &&
               first->object.creator == second->object.creator) {
        process = first->object.creator;
        *entries_address = first->address + entries.offset;
        *record_address = second->address + record.offset;
    } else {
        return PRM_STATUS_BAD_PARAMETER;
    }
    process_ref(process);
    process_unref(box->object->creator);
    box->object->creator = process;
    return PRM_STATUS_OK;
}

/* Only a driver can export a dma-buf, so any file that can be mapped is taken for one. */
static int hold_dmabuf(struct call *call, struct umem *umem, bool writable)
{
    int fd = call_fd(call, (int)call_number(call, MLX5_IB_ATTR_DEVX_UMEM_REG_DMABUF_FD));
    int error;

    if (fd < 0)
        return fd;
    if (!call->device->attr[ATTR_DMABUF])
        return -EOPNOTSUPP;
    error = backing_map_file(&umem->backing, fd, umem->address, umem->length, writable);
    return error == -EFAULT ? -EINVAL : error;
}

static int reg_umem(struct call *call)
{
    struct umem *umem = call_create_at(call, MLX5_IB_ATTR_DEVX_UMEM_REG_HANDLE, &umem_type);
    bool writable;

    umem->address = call_number(call, MLX5_IB_ATTR_DEVX_UMEM_REG_ADDR);
    umem->length = call_number(call, MLX5_IB_ATTR_DEVX_UMEM_REG_LEN);
    umem->rights = call_number(call, MLX5_IB_ATTR_DEVX_UMEM_REG_ACCESS);
    umem->page_sizes = call_number(call, MLX5_IB_ATTR_DEVX_UMEM_REG_PGSZ_BITMAP);
    umem->is_dmabuf = call_has(call, MLX5_IB_ATTR_DEVX_UMEM_REG_DMABUF_FD);
    writable = umem->rights & IBV_ACCESS_LOCAL_WRITE;
    /* No memory here is known to lie in pages larger than the host's. */
    if (!call->context->devx || !umem->length || !(umem->page_sizes & page_size()) ||
        umem->rights &
            ~(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ) ||
        (umem->rights & IBV_ACCESS_REMOTE_WRITE && !writable))
        return -EINVAL;
    call_write_u32(call, MLX5_IB_ATTR_DEVX_UMEM_REG_OUT_ID, umem->object.number);
    return umem->is_dmabuf
               ? hold_dmabuf(call, umem, writable)
               : backing_pin(&umem->backing, call, umem->address, umem->length, writable);
}

static const struct method methods[] = {
    {"reg_umem", MLX5_IB_OBJECT_DEVX_UMEM, MLX5_IB_METHOD_DEVX_UMEM_REG, .run = reg_umem,
     .needs = ATTR_DEVX},
    {"dereg_umem", MLX5_IB_OBJECT_DEVX_UMEM, MLX5_IB_METHOD_DEVX_UMEM_DEREG, .run = call_destroy},
    {0},
};

RD_MODULE(umem, .methods = methods);
