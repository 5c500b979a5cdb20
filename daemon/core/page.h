/* SPDX-License-Identifier: MIT */
/* Filling the page of a list method, over as many slices as it takes. */
#pragma once

#include "daemon/base/settings.h"
#include "daemon/core/kind.h"

/* A page ends early, with the item that takes it to this many bytes. */
#define RD_PAGE_BYTES (16 * RD_MIB)

/* What an `answer` function keeps between slices. */
struct rd_page {
    struct rd_call *call;
    struct rd_list *items; /* of JSON texts, in the call's result */
    size_t limit;

    /* For the list function to find its place again. After a pause it is always called again. */
    uint64_t cursor;
    void *reader;

    size_t allocated;
    size_t visits;
    struct rd_charge *charge;
};

/* The call's page. On the first call it is zeroed, except for these arguments. */
struct rd_page *rd_page_of(struct rd_call *call, void *items, size_t limit);

/* Whether it has its limit of items or of bytes, or its user has no room for more. */
bool rd_page_is_full(const struct rd_page *page);

/* Takes over `item`. */
void rd_page_add(struct rd_page *page, GString *item);

/* Call it before each item, and return RD_PAUSED if it is true. */
bool rd_page_should_pause(struct rd_page *page);
