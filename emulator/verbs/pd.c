/* SPDX-License-Identifier: MIT */
/* Protection domains. */

#include "emulator/verbs/mkey.h"

static void dump_pd(const struct object *pd, json_object *to)
{
    dump_number(to, "pdn", pd->number);
}

const struct object_type pd_type = {
    .name = "pd",
    .size = sizeof(struct object),
    .uverbs_id = UVERBS_OBJECT_PD,
    .limit = ATTR_MAX_PD,
    .destroy_command = "dealloc_pd",
    .dump = dump_pd,
};

static int alloc_pd(struct call *call)
{
    const struct object *pd = call_create(call, &pd_type);

    if (!pd)
        return -ENOMEM;
    call_write_u32(call, UVERBS_ATTR_CORE_OUT, pd->handle);
    call_write_u32(call, UVERBS_ATTR_UHW_OUT, pd->number);
    return 0;
}

static int query_pd(struct call *call)
{
    const struct object *pd = call_object(call, MLX5_IB_ATTR_QUERY_PD_HANDLE, &pd_type);

    if (!pd)
        return -ENOENT;
    call_write_u32(call, MLX5_IB_ATTR_QUERY_PD_RESP_PDN, pd->number);
    return 0;
}

static const struct method methods[] = {
    {"alloc_pd", WRITE_COMMAND, IB_USER_VERBS_CMD_ALLOC_PD, .run = alloc_pd},
    {"query_pd", UVERBS_OBJECT_PD, MLX5_IB_METHOD_PD_QUERY, .run = query_pd},
    {"dealloc_pd", UVERBS_OBJECT_PD, UVERBS_METHOD_PD_DESTROY, .run = call_destroy},
    {0},
};

RD_MODULE(pd, .methods = methods);
