/* SPDX-License-Identifier: MIT */
/* Filling the page of a list method. */
#include "daemon/core/page.h"

#include "daemon/base/settings.h"

/* Items between two looks at the clock. */
#define VISITS_PER_LOOK 16

struct rd_page *rd_page_of(struct rd_call *call, void *items, size_t limit)
{
    if (call->saved)
        return call->saved;

    struct rd_page *page = call->saved = g_new(struct rd_page, 1);

    /* A page is charged as it grows, since most are far below their bound. */
    rd_call_reserve(call, rd_charge_for(call->session->user, RD_REPLY_BYTES), 0);
    *page = (struct rd_page){
        .call = call, .items = items, .limit = limit, .charge = call->reserved->data};
    call->reply_bytes = 0;
    return page;
}

bool rd_page_is_full(const struct rd_page *page)
{
    uint64_t bytes = page->call->reply_bytes;

    if (page->items->count == page->limit ||
        bytes >= MIN(RD_PAGE_BYTES, rd_settings()->limits.message_memory))
        return true;
    return page->charge->amount > 0 &&
           rd_charge_check(page->charge, page->call->session->role, 1, NULL) < 0;
}

void rd_page_add(struct rd_page *page, GString *item)
{
    struct rd_list *items = page->items;
    size_t length = item->len;

    if (items->count == page->allocated) {
        page->allocated = MAX(2 * page->allocated, 16);
        items->items = g_renew(char *, items->items, page->allocated);
    }
    ((char **)items->items)[items->count++] = g_realloc(g_string_free(item, FALSE), length + 1);
    page->call->reply_bytes += length;
    if (page->call->reply_bytes > RD_FREE_REPLY_BYTES)
        rd_charge_force(page->charge, page->call->reply_bytes);
}

bool rd_page_should_pause(struct rd_page *page)
{
    return ++page->visits % VISITS_PER_LOOK == 0 && rd_slice_is_over();
}
