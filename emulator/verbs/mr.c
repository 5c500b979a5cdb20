/* SPDX-License-Identifier: MIT */
/* Memory regions: on host memory, on demand, on a dma-buf and on device memory. */

#include "emulator/verbs/backing.h"
#include "emulator/verbs/mkey.h"

enum {
    ACCESS_KNOWN = ((IBV_ACCESS_HUGETLB << 1) - 1) | IB_UVERBS_ACCESS_OPTIONAL_RANGE,
    ACCESS_WRITES = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC |
                    IBV_ACCESS_MW_BIND,
    ACCESS_ANY_MEMORY = IBV_ACCESS_LOCAL_WRITE | ACCESS_REMOTE,
};

struct mr {
    struct mkey mkey;
    struct backing backing;
    bool is_host_memory;
    uint64_t start; /* the address that was registered, in host memory */
    struct dm *dm;
    uint64_t prefetches;
};

static void release_mr(struct object *object)
{
    backing_release(&((struct mr *)object)->backing);
}

static void dump_mr(const struct object *object, json_object *to)
{
    const struct mr *mr = (const struct mr *)object;

    mkey_dump(&mr->mkey, to);
    dump_string(to, "memory", mr->backing.kind);
    dump_reference(to, "dm", mr->dm);
    dump_number(to, "prefetches", mr->prefetches);
}

const struct object_type mr_type = {
    .name = "mr",
    .size = sizeof(struct mr),
    .uverbs_id = UVERBS_OBJECT_MR,
    .space = MKEY_SPACE,
    .limit = ATTR_MAX_MR,
    .release = release_mr,
    .dump = dump_mr,
};

static bool transfer(const struct mkey *mkey, const struct access *access, uint64_t offset,
                     void *data, size_t size)
{
    return backing_transfer(&((const struct mr *)mkey)->backing, offset, data, size, access->write);
}

static int check_access(const struct device *device, unsigned rights)
{
    if (rights & ~ACCESS_KNOWN)
        return -EINVAL;
    if (rights & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC) &&
        !(rights & IBV_ACCESS_LOCAL_WRITE))
        return -EINVAL;
    return rights & IBV_ACCESS_ON_DEMAND && !device->attr[ATTR_ODP] ? -EOPNOTSUPP : 0;
}

static int new_mr(struct call *call, struct object *pd, unsigned rights, uint64_t iova,
                  uint64_t length, struct mr **result)
{
    int error = pd ? check_access(call->device, rights) : -EINVAL;
    struct mr *mr;

    if (error)
        return error;
    mr = *result = call_create(call, &mr_type);
    if (!mr)
        return -ENOMEM;
    mr->mkey.pd = object_use(mr, pd);
    mr->mkey.tag = mr->mkey.object.number;
    mr->mkey.rights = rights;
    mr->mkey.iova = iova;
    mr->mkey.length = length;
    mr->mkey.transfer = transfer;
    return 0;
}

static int take_host_memory(struct call *call, struct backing *backing, uint64_t start,
                            uint64_t length, uint64_t iova, unsigned rights)
{
    bool implicit = rights & IBV_ACCESS_ON_DEMAND && !start && length == UINT64_MAX;

    if (start % page_size() != iova % page_size() || (implicit && iova) ||
        (!implicit && length > call->device->attr[ATTR_MAX_MR_SIZE]))
        return -EINVAL;
    if (!(rights & IBV_ACCESS_ON_DEMAND))
        return backing_pin(backing, call, start, length, rights & ACCESS_WRITES);
    if (!length || !range_fits(start, length, UINT64_MAX))
        return -EINVAL;
    return backing_borrow(backing, "on_demand", process_ref(call->process), start);
}

static int reg_mr(struct call *call)
{
    struct ib_uverbs_reg_mr request;
    struct ib_uverbs_reg_mr_resp reply;
    struct mr *mr;
    int error;

    CALL_READ(call, UVERBS_ATTR_CORE_IN, request);
    error = new_mr(call, object_by_handle(call->context, request.pd_handle, &pd_type),
                   request.access_flags, request.hca_va, request.length, &mr);
    if (!error)
        error = take_host_memory(call, &mr->backing, request.start, request.length, request.hca_va,
                                 request.access_flags);
    if (error)
        return error;
    mr->is_host_memory = true;
    mr->start = request.start;
    reply.mr_handle = mr->mkey.object.handle;
    reply.lkey = reply.rkey = mkey_key(&mr->mkey);
    CALL_WRITE(call, UVERBS_ATTR_CORE_OUT, reply);
    return 0;
}

/* Whether memory that was pinned for the old rights will not do for the new. */
static bool needs_new_pages(const struct mr *mr, unsigned rights)
{
    return (rights ^ mr->mkey.rights) & IBV_ACCESS_ON_DEMAND ||
           (rights & ACCESS_WRITES && !(mr->mkey.rights & ACCESS_WRITES));
}

static int replace_memory(struct call *call, struct mr *mr,
                          const struct ib_uverbs_rereg_mr *request)
{
    struct backing backing = {0};
    int error = take_host_memory(call, &backing, request->start, request->length, request->hca_va,
                                 request->access_flags);

    if (error) {
        backing_release(&backing);
        return error;
    }
    backing_release(&mr->backing);
    mr->backing = backing;
    mr->start = request->start;
    mr->mkey.iova = request->hca_va;
    mr->mkey.length = request->length;
    return 0;
}

static int rereg_mr(struct call *call)
{
    struct ib_uverbs_rereg_mr request;
    struct ib_uverbs_rereg_mr_resp reply;
    struct object *pd;
    struct mr *mr;
    int error;

    CALL_READ(call, UVERBS_ATTR_CORE_IN, request);
    mr = object_by_handle(call->context, request.mr_handle, &mr_type);
    if (!mr)
        return -ENOENT;
    if (!request.flags || request.flags & ~IBV_REREG_MR_FLAGS_SUPPORTED || !mr->is_host_memory)
        return -EINVAL;
    pd = request.flags & IBV_REREG_MR_CHANGE_PD
             ? object_by_handle(call->context, request.pd_handle, &pd_type)
             : mr->mkey.pd;
    if (!(request.flags & IBV_REREG_MR_CHANGE_ACCESS))
        request.access_flags = mr->mkey.rights;
    if (!(request.flags & IBV_REREG_MR_CHANGE_TRANSLATION)) {
        request.start = mr->start;
        request.length = mr->mkey.length;
        request.hca_va = mr->mkey.iova;
    }
    error = pd ? check_access(call->device, request.access_flags) : -EINVAL;
    if (!error && (request.flags & IBV_REREG_MR_CHANGE_TRANSLATION ||
                   needs_new_pages(mr, request.access_flags)))
        error = replace_memory(call, mr, &request);
    if (error)
        return error;

    object_unuse(mr, mr->mkey.pd);
    mr->mkey.pd = object_use(mr, pd);
    mr->mkey.rights = request.access_flags;
    reply.lkey = reply.rkey = mkey_key(&mr->mkey);
    CALL_WRITE(call, UVERBS_ATTR_CORE_OUT, reply);
    return 0;
}

/* Only a driver can export a dma-buf, so any file that can be mapped is taken for one. */
static int reg_dmabuf_mr(struct call *call)
{
    uint64_t offset = call_number(call, UVERBS_ATTR_REG_DMABUF_MR_OFFSET);
    uint64_t length = call_number(call, UVERBS_ATTR_REG_DMABUF_MR_LENGTH);
    uint64_t iova = call_number(call, UVERBS_ATTR_REG_DMABUF_MR_IOVA);
    unsigned rights = call_number(call, UVERBS_ATTR_REG_DMABUF_MR_ACCESS_FLAGS);
    int fd = call_fd(call, (int)call_number(call, UVERBS_ATTR_REG_DMABUF_MR_FD));
    struct mr *mr;
    int error;

    if (fd < 0)
        return fd;
    if (!call->device->attr[ATTR_DMABUF])
        return -EOPNOTSUPP;
    if (!length || length > call->device->attr[ATTR_MAX_MR_SIZE] ||
        offset % page_size() != iova % page_size() ||
        rights & ~(ACCESS_ANY_MEMORY | IBV_ACCESS_RELAXED_ORDERING))
        return -EINVAL;
    error = new_mr(call, call_object(call, UVERBS_ATTR_REG_DMABUF_MR_PD_HANDLE, &pd_type), rights,
                   iova, length, &mr);
    if (!error)
        error = backing_map_file(&mr->backing, fd, offset, length, rights & ACCESS_WRITES);
    if (error)
        return error == -EFAULT ? -EINVAL : error;
    mr->backing.kind = "dmabuf";
    call_return_handle(call, UVERBS_ATTR_REG_DMABUF_MR_HANDLE, &mr->mkey.object);
    call_write_u32(call, UVERBS_ATTR_REG_DMABUF_MR_RESP_LKEY, mkey_key(&mr->mkey));
    call_write_u32(call, UVERBS_ATTR_REG_DMABUF_MR_RESP_RKEY, mkey_key(&mr->mkey));
    return 0;
}

static int reg_dm_mr(struct call *call)
{
    struct dm *dm = call_object(call, UVERBS_ATTR_REG_DM_MR_DM_HANDLE, &dm_type);
    uint64_t offset = call_number(call, UVERBS_ATTR_REG_DM_MR_OFFSET);
    uint64_t length = call_number(call, UVERBS_ATTR_REG_DM_MR_LENGTH);
    unsigned rights = call_number(call, UVERBS_ATTR_REG_DM_MR_ACCESS_FLAGS);
    struct mr *mr;
    int error;

    if (!dm || !range_fits(offset, length, dm->length) || !(rights & IBV_ACCESS_ZERO_BASED) ||
        rights & ~(ACCESS_ANY_MEMORY | IBV_ACCESS_ZERO_BASED))
        return -EINVAL;
    error = new_mr(call, call_object(call, UVERBS_ATTR_REG_DM_MR_PD_HANDLE, &pd_type), rights, 0,
                   length, &mr);
    if (error)
        return error;
    mr->dm = object_use(mr, dm);
    call_return_handle(call, UVERBS_ATTR_REG_DM_MR_HANDLE, &mr->mkey.object);
    call_write_u32(call, UVERBS_ATTR_REG_DM_MR_RESP_LKEY, mkey_key(&mr->mkey));
    call_write_u32(call, UVERBS_ATTR_REG_DM_MR_RESP_RKEY, mkey_key(&mr->mkey));
    return backing_borrow(&mr->backing, "dm", process_self(), (uintptr_t)dm->pages->base + offset);
}

static int query_mr(struct call *call)
{
    const struct mkey *mkey = call_object(call, UVERBS_ATTR_QUERY_MR_HANDLE, &mr_type);

    if (!mkey)
        return -ENOENT;
    call_write_u32(call, UVERBS_ATTR_QUERY_MR_RESP_LKEY, mkey_key(mkey));
    call_write_u32(call, UVERBS_ATTR_QUERY_MR_RESP_RKEY, mkey_key(mkey));
    call_write_u64(call, UVERBS_ATTR_QUERY_MR_RESP_LENGTH, mkey->length);
    call_write_u64(call, UVERBS_ATTR_QUERY_MR_RESP_IOVA, mkey->iova);
    return 0;
}

static int prefetch(const struct object *pd, const struct ib_uverbs_sge *sge, uint64_t advice)
{
    struct mr *mr = (struct mr *)mkey_find(pd->device, sge->lkey);
    struct access access = {.pd = pd};

    if (!mr || mr->mkey.object.type != &mr_type)
        return -ENOENT;
    if (mr->mkey.pd != pd)
        return -EPERM;
    if (!(mr->mkey.rights & IBV_ACCESS_ON_DEMAND))
        return -EINVAL;
    if (advice == IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE && !(mr->mkey.rights & ACCESS_WRITES))
        return -EPERM;
    if (!mkey_transfer(&access, sge->lkey, sge->addr, NULL, sge->length))
        return -EFAULT;
    mr->prefetches++;
    return 0;
}

static int advise_mr(struct call *call)
{
    const struct object *pd = call_object(call, UVERBS_ATTR_ADVISE_MR_PD_HANDLE, &pd_type);
    uint64_t advice = call_number(call, UVERBS_ATTR_ADVISE_MR_ADVICE);
    g_autofree struct ib_uverbs_sge *list = call_read_all(call, UVERBS_ATTR_ADVISE_MR_SGE_LIST, 0);
    size_t count = call_length(call, UVERBS_ATTR_ADVISE_MR_SGE_LIST) / sizeof(*list);
    int error = 0;

    if (!call->device->attr[ATTR_ODP] || advice > IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)
        return -EOPNOTSUPP;
    if (!pd || !count ||
        call_number(call, UVERBS_ATTR_ADVISE_MR_FLAGS) & ~IB_UVERBS_ADVISE_MR_FLAG_FLUSH)
        return -EINVAL;
    for (size_t i = 0; !error && i < count; i++)
        error = prefetch(pd, &list[i], advice);
    return error;
}

static const struct method methods[] = {
    {"reg_mr", WRITE_COMMAND, IB_USER_VERBS_CMD_REG_MR, .run = reg_mr},
    {"rereg_mr", WRITE_COMMAND, IB_USER_VERBS_CMD_REREG_MR, .run = rereg_mr},
    {"reg_dmabuf_mr", UVERBS_OBJECT_MR, UVERBS_METHOD_REG_DMABUF_MR, .run = reg_dmabuf_mr},
    {"reg_dm_mr", UVERBS_OBJECT_MR, UVERBS_METHOD_DM_MR_REG, .run = reg_dm_mr},
    {"query_mr", UVERBS_OBJECT_MR, UVERBS_METHOD_QUERY_MR, .run = query_mr},
    {"advise_mr", UVERBS_OBJECT_MR, UVERBS_METHOD_ADVISE_MR, .run = advise_mr},
    {"dereg_mr", UVERBS_OBJECT_MR, UVERBS_METHOD_MR_DESTROY, .run = call_destroy},
    {0},
};

RD_MODULE(mr, .methods = methods);
