/* SPDX-License-Identifier: MIT */
/* Choosing the address at which every attacher maps a region. All of this is for the loop. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct rd_address_range {
    uint64_t start, end;
};

struct rd_address_window {
    struct rd_address_range bounds;
    uint64_t max_size;
    uint64_t next; /* where the next search starts */
};

struct rd_address_space {
    struct rd_address_window windows[2]; /* in order of preference */
    GTree *taken;                        /* rd_address_range, borrowed */
};

/* For processes whose addresses have this many bits. The caller unrefs `taken`. */
void rd_address_space_init(struct rd_address_space *space, unsigned int bits);

struct rd_address_space *rd_address_space_of_host(void);

/* These two fill in `range`, which must not move until it is released. */

/* Returns false if there is no room. */
bool rd_address_choose(struct rd_address_space *space, uint64_t size, uint64_t page_size,
                       struct rd_address_range *range);

/* For a region that has its address from an earlier run. */
void rd_address_claim(struct rd_address_space *space, uint64_t start, uint64_t size,
                      struct rd_address_range *range);

/* Accepts a range that was never taken. */
void rd_address_release(struct rd_address_space *space, struct rd_address_range *range);
