/* SPDX-License-Identifier: MIT */
/* Memory windows. Work requests bind them: see datapath/umr.c. */

#include "emulator/verbs/mkey.h"

static void dump_mw(const struct object *object, json_object *to)
{
    const struct mw *mw = (const struct mw *)object;

    mkey_dump(&mw->mkey, to);
    dump_number(to, "mw_type", mw->type);
    dump_bool(to, "bound", !mw->mkey.is_free);
    dump_number(to, "mr_lkey", mw->mkey.is_free ? 0 : mw->region_key);
}

const struct object_type mw_type = {
    .name = "mw",
    .size = sizeof(struct mw),
    .uverbs_id = UVERBS_OBJECT_MW,
    .space = MKEY_SPACE,
    .limit = ATTR_MAX_MW,
    .dump = dump_mw,
};

/* The window gives the remote rights; of the region it needs only the local ones. */
static bool transfer(const struct mkey *mkey, const struct access *access, uint64_t offset,
                     void *data, size_t size)
{
    const struct mw *mw = (const struct mw *)mkey;
    struct access local = *access;

    local.rights = access->write ? IBV_ACCESS_LOCAL_WRITE : 0;
    return mkey_transfer(&local, mw->region_key, mw->region_address + offset, data, size);
}

static int alloc_mw(struct call *call)
{
    struct ib_uverbs_alloc_mw request;
    struct ib_uverbs_alloc_mw_resp reply;
    struct object *pd;
    struct mw *mw;

    CALL_READ(call, UVERBS_ATTR_CORE_IN, request);
    pd = object_by_handle(call->context, request.pd_handle, &pd_type);
    if (!pd || (request.mw_type != IBV_MW_TYPE_1 && request.mw_type != IBV_MW_TYPE_2))
        return -EINVAL;
    mw = call_create(call, &mw_type);
    if (!mw)
        return -ENOMEM;
    mw->type = request.mw_type;
    mw->mkey.pd = object_use(mw, pd);
    mw->mkey.is_free = true;
    mw->mkey.can_be_invalidated = mw->type == IBV_MW_TYPE_2;
    mw->mkey.transfer = transfer;
    reply.mw_handle = mw->mkey.object.handle;
    reply.rkey = mkey_key(&mw->mkey);
    CALL_WRITE(call, UVERBS_ATTR_CORE_OUT, reply);
    return 0;
}

static const struct method methods[] = {
    {"alloc_mw", WRITE_COMMAND, IB_USER_VERBS_CMD_ALLOC_MW, .run = alloc_mw, .needs = ATTR_MAX_MW},
    {"dealloc_mw", UVERBS_OBJECT_MW, UVERBS_METHOD_MW_DESTROY, .run = call_destroy},
    {0},
};

RD_MODULE(mw, .methods = methods);
