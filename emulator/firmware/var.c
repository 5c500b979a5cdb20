/* SPDX-License-Identifier: MIT */
/* VARs: the doorbell pages of virtio queues. They can be mapped, but nothing listens to them. */

#include "emulator/firmware/firmware.h"

enum {
    MMAP_VAR = 10,
};

struct var {
    struct object object;
    struct pages *pages;
};

static void release_var(struct object *object)
{
    struct pages *pages = ((struct var *)object)->pages;

    context_remove_mappings(object->context, pages);
    pages_free(pages);
}

static const struct object_type var_type = {
    .name = "var",
    .size = sizeof(struct var),
    .uverbs_id = MLX5_IB_OBJECT_VAR,
    .limit = ATTR_MAX_VAR,
    .release = release_var,
};

static int alloc_var(struct call *call)
{
    struct var *var = call_create_at(call, MLX5_IB_ATTR_VAR_OBJ_ALLOC_HANDLE, &var_type);
    int index;

    if (!var)
        return -ENOSPC;
    var->pages = pages_new("rdmad-emu-var", 1);
    index = var->pages ? context_add_mapping(call->context, MMAP_VAR, var->pages) : -ENOMEM;
    if (index < 0)
        return index;
    call_write_u32(call, MLX5_IB_ATTR_VAR_OBJ_ALLOC_PAGE_ID, var->object.number);
    call_write_u32(call, MLX5_IB_ATTR_VAR_OBJ_ALLOC_MMAP_LENGTH, var->pages->size);
    call_write_u64(call, MLX5_IB_ATTR_VAR_OBJ_ALLOC_MMAP_OFFSET, mapping_offset(MMAP_VAR, index));
    return 0;
}

static const struct method methods[] = {
    {"alloc_var", MLX5_IB_OBJECT_VAR, MLX5_IB_METHOD_VAR_OBJ_ALLOC, .run = alloc_var,
     .needs = ATTR_MAX_VAR},
    {"free_var", MLX5_IB_OBJECT_VAR, MLX5_IB_METHOD_VAR_OBJ_DESTROY, .run = call_destroy},
    {0},
};

RD_MODULE(var, .methods = methods);
