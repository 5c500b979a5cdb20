/* SPDX-License-Identifier: MIT */
/* Memory keys and UMEMs that a driver makes of its own DMA addresses. */

#include "common/prm/memory.h"
#include "emulator/datapath/indirect.h"
#include "emulator/firmware/umem.h"
#include "emulator/verbs/mkey.h"
#include "emulator/vfio/vfio.h"

struct direct_mkey {
    struct mkey mkey;
    struct object *umem; /* or NULL */
    uint64_t start;      /* in the UMEM, or else a DMA address */
};

uint64_t page_list_get(const uint8_t *list, size_t index)
{
    return prm_get(list + index * sizeof(uint64_t), PRM_FIELD(0, 64)) & ~PRM_PAGE_RIGHTS_MASK;
}

/* Behind an IOMMU a driver has no need to scatter its pages, and only such lists are taken. */
static bool is_contiguous(const struct mailbox *box, size_t list, uint64_t count,
                          uint64_t page_bytes)
{
    if (!count || count > (box->in_size - list) / sizeof(uint64_t))
        return false;
    for (size_t i = 1; i < count; i++)
        if (page_list_get(box->in + list, i) != page_list_get(box->in + list, 0) + i * page_bytes)
            return false;
    return page_list_get(box->in + list, 0) % page_bytes == 0;
}

static void dump_direct(const struct object *object, json_object *to)
{
    const struct direct_mkey *key = (const struct direct_mkey *)object;

    mkey_dump(&key->mkey, to);
    dump_string(to, "memory", key->umem ? "umem" : "iommu");
    dump_reference(to, "umem", key->umem);
}

const struct object_type direct_mkey_type = {
    .name = "mr",
    .size = sizeof(struct direct_mkey),
    .uverbs_id = MLX5_IB_OBJECT_DEVX_OBJ,
    .space = MKEY_SPACE,
    .limit = ATTR_MAX_MR,
    .destroy_command = "destroy_mkey",
    .dump = dump_direct,
};

static bool transfer(const struct mkey *mkey, const struct access *access, uint64_t offset,
                     void *data, size_t size)
{
    const struct direct_mkey *key = (const struct direct_mkey *)mkey;
    const struct container *container = mkey->object.device->group->container;

    if (key->umem)
        return umem_transfer(key->umem, key->start + offset, data, size, access->write);
    return access->write ? container_write(container, key->start + offset, data, size)
                         : container_read(container, key->start + offset, data, size);
}

static enum prm_status place_key(const struct mailbox *box, struct direct_mkey *key)
{
    uint64_t page_bytes = UINT64_C(1) << prm_get(box->in, PRM_MKEY_LOG_PAGE_SIZE);
    uint64_t offset = key->mkey.iova % page_bytes;
    uint64_t pages = round_up(offset + key->mkey.length, page_bytes) / page_bytes;

    if (page_bytes < PRM_ADAPTER_PAGE_BYTES || !key->mkey.length ||
        pages > 2 * prm_get(box->in, PRM_MKEY_ENTRY_OCTOWORDS))
        return PRM_STATUS_BAD_PARAMETER;
    if (prm_get(box->in, PRM_MKEY_IS_ON_UMEM)) {
        key->start = prm_get(box->in, PRM_MKEY_UMEM_OFFSET);
        key->umem = umem_use(box, (struct umem_range){prm_get(box->in, PRM_MKEY_UMEM), key->start,
                                                      key->mkey.length});
        return key->umem ? PRM_STATUS_OK : PRM_STATUS_BAD_RESOURCE;
    }
    key->start = page_list_get(box->in + PRM_CREATE_MKEY_IN_BYTES, 0) + offset;
    return is_contiguous(box, PRM_CREATE_MKEY_IN_BYTES, pages, page_bytes)
               ? PRM_STATUS_OK
               : PRM_STATUS_BAD_PARAMETER;
}

static enum prm_status create_mkey(struct mailbox *box)
{
    struct direct_mkey *key;

    if (prm_get(box->in, PRM_MKEY_MODE) != PRM_MKEY_MODE_PAGES) {
        const struct firmware_command *other = firmware_find_command(box->in);

        return other ? other->run(box) : PRM_STATUS_BAD_PARAMETER;
    }
    key = mailbox_create(box, &direct_mkey_type, 1);
    if (!key)
        return PRM_STATUS_EXCEEDS_LIMIT;
    key->mkey.pd = mailbox_use(box, &pd_type, prm_get(box->in, PRM_MKEY_PD));
    key->mkey.tag = prm_get(box->in, PRM_MKEY_TAG);
    key->mkey.rights = mkey_command_rights(box->in);
    key->mkey.iova = prm_get(box->in, PRM_MKEY_START);
    key->mkey.length = prm_get(box->in, PRM_MKEY_LENGTH);
    key->mkey.transfer = transfer;
    return key->mkey.pd ? place_key(box, key) : PRM_STATUS_BAD_RESOURCE;
}

/* The command gives no length, and its last page may be mapped only in part. */
static enum prm_status create_umem(struct mailbox *box)
{
    const uint8_t *list = box->in + PRM_CREATE_UMEM_IN_BYTES;
    uint64_t page_bytes = (uint64_t)PRM_ADAPTER_PAGE_BYTES
                          << prm_get(box->in, PRM_UMEM_LOG_PAGE_SIZE);
    uint64_t pages = prm_get(box->in, PRM_UMEM_PAGES),
             offset = prm_get(box->in, PRM_UMEM_PAGE_OFFSET);
    uint64_t address = 0;
    uint64_t mapped =
        container_translate(function_of(box)->container, page_list_get(list, 0) + offset, &address);

    if (!is_contiguous(box, PRM_CREATE_UMEM_IN_BYTES, pages, page_bytes) || offset >= page_bytes ||
        !mapped)
        return PRM_STATUS_BAD_PARAMETER;
    umem_create(box, address, MIN(mapped, pages * page_bytes - offset),
                prm_get(list, PRM_FIELD(0, 64)) & PRM_PAGE_WRITABLE ? IBV_ACCESS_LOCAL_WRITE : 0);
    return PRM_STATUS_OK;
}

static const struct firmware_command commands[] = {
    {"create_mkey", PRM_OP_CREATE_MKEY, 0, ROUTE_CREATE, create_mkey, &direct_mkey_type,
     .in_size = PRM_CREATE_MKEY_IN_BYTES},
    {"create_umem", PRM_OP_CREATE_UMEM, 0, ROUTE_CREATE, create_umem, &umem_type,
     .in_size = PRM_CREATE_UMEM_IN_BYTES},
    {0},
};

RD_MODULE(direct_memory, .driver_commands = commands);
