/* SPDX-License-Identifier: MIT */
/* Creates indirect memory keys, and the objects that hold their running signatures. */

#include "common/prm/memory.h"
#include "common/prm/mkey.h"
#include "emulator/datapath/indirect.h"
#include "emulator/firmware/firmware.h"

enum {
    MAX_ENTRIES = 1 << 16,
    MAX_LOG_ENTRY_BYTES = 31,
};

static void release_indirect(struct object *object)
{
    g_array_unref(((struct indirect *)object)->entries);
}

static void dump_indirect(const struct object *object, json_object *to)
{
    const struct indirect *key = (const struct indirect *)object;
    const struct transform *transform = &key->transform;
    json_object *entries;

    mkey_dump(&key->mkey, to);
    dump_bool(to, "free", key->mkey.is_free);
    dump_number(to, "max_entries", key->max_entries);
    dump_number(to, "repeat_count", key->repeat_count);
    dump_string(to, "mem_signature", signature_name(&transform->signing.domains[DOMAIN_MEMORY]));
    dump_string(to, "wire_signature", signature_name(&transform->signing.domains[DOMAIN_WIRE]));
    dump_reference(to, "dek", object_by_number(object->device, &dek_type, transform->cipher.dek));
    entries = dump_array(to, "entries");
    for (unsigned i = 0; i < key->entries->len; i++) {
        const struct layout_entry *entry = &g_array_index(key->entries, struct layout_entry, i);
        json_object *item = dump_item(entries);

        dump_number(item, "lkey", entry->key);
        dump_hex(item, "addr", entry->address);
        dump_number(item, "length", entry->size);
        dump_number(item, "stride", entry->stride);
    }
}

const struct object_type indirect_type = {
    .name = "mkey",
    .size = sizeof(struct indirect),
    .uverbs_id = MLX5_IB_OBJECT_DEVX_OBJ,
    .space = MKEY_SPACE,
    .destroy_command = "destroy_mkey",
    .release = release_indirect,
    .dump = dump_indirect,
};

const struct object_type psv_type = {
    .name = "psv",
    .size = sizeof(struct object),
    .uverbs_id = MLX5_IB_OBJECT_DEVX_OBJ,
    .destroy_command = "destroy_psv",
};

unsigned mkey_command_rights(const uint8_t *in)
{
    return (prm_get(in, PRM_MKEY_LOCAL_WRITE) ? IBV_ACCESS_LOCAL_WRITE : 0) |
           (prm_get(in, PRM_MKEY_REMOTE_WRITE) ? IBV_ACCESS_REMOTE_WRITE : 0) |
           (prm_get(in, PRM_MKEY_REMOTE_READ) ? IBV_ACCESS_REMOTE_READ : 0) |
           (prm_get(in, PRM_MKEY_REMOTE_ATOMIC) ? IBV_ACCESS_REMOTE_ATOMIC : 0);
}

static struct indirect *new_indirect(struct mailbox *box, struct object *pd)
{
    struct indirect *key = mailbox_create(box, &indirect_type, 1);

    key->mkey.pd = object_use(key, pd);
    key->mkey.tag = prm_get(box->in, PRM_MKEY_TAG);
    key->mkey.can_be_invalidated = prm_get(box->in, PRM_MKEY_REMOTE_INVALIDATE);
    key->mkey.transfer = indirect_transfer;
    key->max_entries = prm_get(box->in, PRM_MKEY_ENTRY_OCTOWORDS);
    key->entries = g_array_new(FALSE, FALSE, sizeof(struct layout_entry));
    return key;
}

/* Its entries all have one size, and come with the command. UCX makes these for atomics. */
static enum prm_status create_fixed_mkey(struct mailbox *box, struct object *pd)
{
    uint64_t count = prm_get(box->in, PRM_MKEY_GIVEN_OCTOWORDS);
    uint64_t log_size = prm_get(box->in, PRM_MKEY_LOG_PAGE_SIZE);
    uint64_t length = prm_get(box->in, PRM_MKEY_LENGTH);

    if (count > MIN(MAX_ENTRIES, prm_get(box->in, PRM_MKEY_ENTRY_OCTOWORDS)) ||
        log_size > MAX_LOG_ENTRY_BYTES || !length || length > count << log_size ||
        prm_get(box->in, PRM_MKEY_FREE))
        return PRM_STATUS_BAD_PARAMETER;
    if (box->in_size < PRM_CREATE_MKEY_IN_BYTES + count * PRM_OCTOWORD)
        return PRM_STATUS_BAD_INPUT_LENGTH;

    struct indirect *key = new_indirect(box, pd);

    key->mkey.rights = mkey_command_rights(box->in);
    key->mkey.iova = prm_get(box->in, PRM_MKEY_START);
    key->mkey.length = key->memory_bytes = length;
    key->pattern_bytes = count << log_size;
    key->repeat_count = 1;
    for (size_t i = 0; i < count; i++) {
        const uint8_t *given = box->in + PRM_CREATE_MKEY_IN_BYTES + i * PRM_OCTOWORD;
        struct layout_entry entry = {prm_get(given, PRM_MKEY_ENTRY_KEY),
                                     prm_get(given, PRM_MKEY_ENTRY_ADDRESS), 1U << log_size, 0};

        g_array_append_val(key->entries, entry);
    }
    return PRM_STATUS_OK;
}

/* Any other key must be free: a work request configures it later. */
static enum prm_status create_mkey(struct mailbox *box)
{
    struct object *pd = mailbox_find(box, &pd_type, prm_get(box->in, PRM_MKEY_PD));
    uint32_t max_entries = prm_get(box->in, PRM_MKEY_ENTRY_OCTOWORDS);
    uint32_t bsf_octowords = prm_get(box->in, PRM_MKEY_BSF_OCTOWORDS);
    bool has_cipher = prm_get(box->in, PRM_MKEY_CRYPTO);
    struct indirect *key;

    if (!pd)
        return PRM_STATUS_BAD_RESOURCE;
    if (prm_get(box->in, PRM_MKEY_MODE) == PRM_MKEY_MODE_FIXED &&
        !prm_get(box->in, PRM_MKEY_MODE_HIGH))
        return create_fixed_mkey(box, pd);
    if (prm_get(box->in, PRM_MKEY_MODE) != PRM_MKEY_MODE_INDIRECT ||
        prm_get(box->in, PRM_MKEY_MODE_HIGH) || !prm_get(box->in, PRM_MKEY_FREE) ||
        !prm_get(box->in, PRM_MKEY_UMR_ENABLED) || max_entries > MAX_ENTRIES ||
        bsf_octowords > 2 * PRM_BSF_BYTES / PRM_OCTOWORD ||
        (has_cipher && !box->device->attr[ATTR_CRYPTO]))
        return PRM_STATUS_BAD_PARAMETER;

    key = new_indirect(box, pd);
    key->mkey.is_free = true;
    key->max_bsf_bytes = bsf_octowords * PRM_OCTOWORD;
    key->needs_cipher = has_cipher;
    return PRM_STATUS_OK;
}

static enum prm_status create_psv(struct mailbox *box)
{
    struct object *pd = mailbox_find(box, &pd_type, prm_get(box->in, PRM_CREATE_PSV_PD)), *psv;

    if (!pd)
        return PRM_STATUS_BAD_RESOURCE;
    if (prm_get(box->in, PRM_CREATE_PSV_COUNT) != 1)
        return PRM_STATUS_BAD_PARAMETER;
    psv = mailbox_create(box, &psv_type, 1);
    object_use(psv, pd);
    prm_set(box->out, PRM_CREATE_PSV_FIRST, psv->number);
    return PRM_STATUS_OK;
}

static const struct firmware_command commands[] = {
    {"create_mkey", PRM_OP_CREATE_MKEY, 0, ROUTE_CREATE, create_mkey, &indirect_type,
     .in_size = PRM_CREATE_MKEY_IN_BYTES},
    {"create_psv", PRM_OP_CREATE_PSV, 0, ROUTE_CREATE, create_psv, &psv_type,
     .out_size = PRM_CREATE_PSV_OUT_BYTES, .needs = ATTR_SIGNATURE},
    {0},
};

static const struct capability capabilities[] = {
    {PRM_PAGE_GENERAL, PRM_CAP_FIXED_MKEY, ATTR_ALWAYS, 1},
    {PRM_PAGE_GENERAL, PRM_CAP_SIGNATURE, ATTR_SIGNATURE, 1},
    {PRM_PAGE_GENERAL, PRM_CAP_DRAIN_ON_SIGERR, ATTR_SIGNATURE, 1},
    {PRM_PAGE_GENERAL, PRM_CAP_SIG_ERROR_DOMAIN, ATTR_SIGNATURE, 1},
    {PRM_PAGE_GENERAL, PRM_CAP_SIG_CRC32C, ATTR_SIGNATURE_EXTRAS, 1},
    {PRM_PAGE_GENERAL, PRM_CAP_SIG_CRC64_XP10, ATTR_SIGNATURE_EXTRAS, 1},
    {PRM_PAGE_GENERAL, PRM_CAP_SIG_BLOCK_4048, ATTR_SIGNATURE_EXTRAS, 1},
    {0},
};

RD_MODULE(indirect_commands, .commands = commands, .capabilities = capabilities);
