/* SPDX-License-Identifier: MIT */
/* The commands by which a driver starts and stops a function, lends it memory, and gets UARs. */

#include "common/prm/eq.h"
#include "emulator/verbs/queues.h"
#include "emulator/vfio/vfio.h"

enum {
    ISSI = 1,
    BOOT_PAGES = 6,
    INIT_PAGES = 10,
};

static enum prm_status enable_hca(struct mailbox *box)
{
    function_of(box)->is_enabled = true;
    return PRM_STATUS_OK;
}

static enum prm_status query_issi(struct mailbox *box)
{
    prm_set(box->out, PRM_ISSI_SUPPORTED, BIT(ISSI));
    return PRM_STATUS_OK;
}

static enum prm_status set_issi(struct mailbox *box)
{
    return prm_get(box->in, PRM_ISSI_CHOSEN) == ISSI ? PRM_STATUS_OK : PRM_STATUS_BAD_PARAMETER;
}

static enum prm_status query_pages(struct mailbox *box)
{
    int64_t needed =
        BOOT_PAGES + (prm_get(box->in, PRM_IN_OP_MOD) == PRM_PAGES_FOR_BOOT ? 0 : INIT_PAGES);

    prm_set(box->out, PRM_PAGES_COUNT, MAX(needed - function_of(box)->pages->len, 0));
    return PRM_STATUS_OK;
}

/* Only one page request is outstanding at a time. */
void function_want_pages(struct function *function, int64_t change)
{
    uint8_t eqe[PRM_EQE_BYTES] = {0};

    function->pages_wanted = MAX(function->pages_wanted + change, -(int64_t)function->pages->len);
    if (!function->pages_wanted || function->awaits_pages)
        return;
    function->awaits_pages = true;
    prm_set(eqe, PRM_EQE_TYPE, PRM_EVENT_PAGE_REQUEST);
    prm_set(eqe, PRM_EQE_PAGES, function->pages_wanted);
    eq_broadcast(function->device, eqe);
}

static void update_page_request(struct function *function, int64_t change)
{
    if (!function->awaits_pages)
        return;
    function->awaits_pages = false;
    function_want_pages(function, -change);
}

static enum prm_status accept_pages(struct mailbox *box, size_t count)
{
    struct function *function = function_of(box);
    uint64_t unused;

    if (box->in_size < PRM_HEADER_BYTES + count * sizeof(uint64_t))
        return PRM_STATUS_BAD_INPUT_LENGTH;
    for (size_t i = 0; i < count; i++)
        if (container_translate(function->container, page_list_get(box->in + PRM_HEADER_BYTES, i),
                                &unused) < PRM_ADAPTER_PAGE_BYTES)
            return PRM_STATUS_BAD_PARAMETER;
    g_array_append_vals(function->pages, box->in + PRM_HEADER_BYTES, count);
    update_page_request(function, (int64_t)count);
    return PRM_STATUS_OK;
}

static enum prm_status return_pages(struct mailbox *box, size_t max_count)
{
    struct function *function = function_of(box);
    size_t count = MIN(max_count, function->pages->len), kept = function->pages->len - count;

    if (box->out_size < PRM_HEADER_BYTES + count * sizeof(uint64_t))
        return PRM_STATUS_BAD_OUTPUT_LENGTH;
    prm_set(box->out, PRM_PAGES_TAKEN, count);
    if (count)
        memcpy(box->out + PRM_HEADER_BYTES, &g_array_index(function->pages, uint64_t, kept),
               count * sizeof(uint64_t));
    g_array_set_size(function->pages, kept);
    update_page_request(function, -(int64_t)count);
    return PRM_STATUS_OK;
}

static enum prm_status manage_pages(struct mailbox *box)
{
    size_t count = prm_get(box->in, PRM_PAGES_COUNT);

    switch (prm_get(box->in, PRM_IN_OP_MOD)) {
    case PRM_PAGES_GIVE:
        return accept_pages(box, count);
    case PRM_PAGES_TAKE:
        return return_pages(box, count);
    default:
        return PRM_STATUS_BAD_PARAMETER;
    }
}

/* Nothing that a driver may choose makes a difference here. */
static enum prm_status set_hca_cap(struct mailbox *box)
{
    return function_of(box)->is_initialized ? PRM_STATUS_BAD_SYSTEM_STATE : PRM_STATUS_OK;
}

static enum prm_status init_hca(struct mailbox *box)
{
    struct function *function = function_of(box);

    if (function->is_initialized)
        return PRM_STATUS_BAD_SYSTEM_STATE;
    function->is_initialized = function->pages->len >= BOOT_PAGES + INIT_PAGES;
    return function->is_initialized ? PRM_STATUS_OK : PRM_STATUS_NO_RESOURCES;
}

static enum prm_status teardown_hca(struct mailbox *box)
{
    function_of(box)->is_initialized = false;
    object_destroy_all(box->context);
    return PRM_STATUS_OK;
}

static enum prm_status alloc_uar(struct mailbox *box)
{
    struct function *function = function_of(box);
    const struct object *uar = mailbox_create(box, &uar_type, 1);
    size_t offset = (size_t)uar->number * PRM_ADAPTER_PAGE_BYTES;
    struct pages *view;

    if (offset >= BAR_BYTES)
        return PRM_STATUS_EXCEEDS_LIMIT;
    view = g_new(struct pages, 1);
    *view = (struct pages){-1, (char *)function->bar->base + offset, PRM_ADAPTER_PAGE_BYTES};
    g_ptr_array_add(function->uar_views, view);
    g_queue_push_tail(&box->context->doorbells, view);
    return PRM_STATUS_OK;
}

static const struct firmware_command commands[] = {
    {"enable_hca", PRM_OP_ENABLE_HCA, .run = enable_hca},
    {"query_issi", PRM_OP_QUERY_ISSI, .run = query_issi, .out_size = PRM_ISSI_OUT_BYTES},
    {"set_issi", PRM_OP_SET_ISSI, .run = set_issi},
    {"query_pages", PRM_OP_QUERY_PAGES, .run = query_pages},
    {"manage_pages", PRM_OP_MANAGE_PAGES, .run = manage_pages},
    {"set_hca_cap", PRM_OP_SET_HCA_CAP, .run = set_hca_cap},
    {"init_hca", PRM_OP_INIT_HCA, .run = init_hca},
    {"teardown_hca", PRM_OP_TEARDOWN_HCA, .run = teardown_hca},
    {"alloc_uar", PRM_OP_ALLOC_UAR, 0, ROUTE_CREATE, alloc_uar, .type = &uar_type},
    {0},
};

static const struct capability capabilities[] = {
    {PRM_PAGE_GENERAL, PRM_CAP_UMEM_WITHOUT_UID, ATTR_DEVX, 1},
    {PRM_PAGE_ROCE, PRM_CAP_ROCE_VERSIONS, ATTR_ETHERNET, PRM_ROCE_V1_AND_V2},
    {0},
};

RD_MODULE(startup, .driver_commands = commands, .capabilities = capabilities);
