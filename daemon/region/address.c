/* SPDX-License-Identifier: MIT */
/*
 * Regions lie in two windows that Linux leaves empty. It loads a program from 2/3 of the address
 * space upwards, and puts other mappings near the top, or near 1/6 if the stack is unlimited, or
 * from 1/3 upwards in the legacy layout. On x86-64 the windows are:
 *
 *     0x5500_0000_0000 to 0x5555_5555_5555, just below the program. It is the only free place that
 *         both AddressSanitizer and ThreadSanitizer allow, and is kept for regions of up to 4 GiB.
 *     0x4000_0000_0000 to 0x5000_0000_0000, where AddressSanitizer's heap begins.
 *
 * An attacher keeps its mapping of a region that has been destroyed or lost, and may attach to the
 * successor meanwhile. So each search goes on where the last ended, and the first starts at random.
 */
#include "daemon/region/address.h"
#include "daemon/base/memory.h"

#include <sys/auxv.h>

/* The alignment of a transparent huge page. As much stays free after a region, to trap overruns. */
#define GRANULE (UINT64_C(2) << 20)

/* Two ranges can have one start, if a region's record was unreadable for a while. */
static int compare_ranges(const void *a, const void *b)
{
    const struct rd_address_range *left = a, *right = b;

    if (left->start != right->start)
        return left->start < right->start ? -1 : 1;
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static struct rd_address_window window_of(uint64_t start, uint64_t end, uint64_t max_size)
{
    return (struct rd_address_window){
        .bounds = {start, end},
        .max_size = max_size,
        .next = start + (uint64_t)(g_random_double() * (double)(end - start)),
    };
}

void rd_address_space_init(struct rd_address_space *space, unsigned int bits)
{
    uint64_t top = UINT64_C(1) << bits;

    space->windows[0] = window_of(top / 256 * 170, top / 3 * 2 - GRANULE, top >> 15);
    space->windows[1] = window_of(top / 2, top / 8 * 5, top / 8);
    space->taken = g_tree_new(compare_ranges);
}

struct rd_address_space *rd_address_space_of_host(void)
{
    static struct rd_address_space space;

    /* AT_RANDOM points into the first stack, which is at the top of the address space. */
    if (!space.taken)
        rd_address_space_init(&space, g_bit_storage(getauxval(AT_RANDOM)));
    return &space;
}

/* The lowest start from `from` on with `size` free bytes, whatever the window's end. */
static uint64_t first_gap(GTree *taken, uint64_t from, uint64_t size, uint64_t alignment)
{
    struct rd_address_range probe = {.start = from};
    GTreeNode *after = g_tree_lower_bound(taken, &probe);
    GTreeNode *before = after ? g_tree_node_previous(after) : g_tree_node_last(taken);
    uint64_t start = rd_round_up(from, alignment);

    for (GTreeNode *node = before ? before : after; node; node = g_tree_node_next(node)) {
        const struct rd_address_range *range = g_tree_node_key(node);

        if (range->start >= start + size + GRANULE)
            break;
        start = MAX(start, rd_round_up(range->end + GRANULE, alignment));
    }
    return start;
}

/* 0 if there is no room. */
static uint64_t find_in(const struct rd_address_window *window, GTree *taken, uint64_t size,
                        uint64_t alignment)
{
    if (size > window->max_size)
        return 0;

    uint64_t start = first_gap(taken, window->next, size, alignment);

    if (start + size > window->bounds.end)
        start = first_gap(taken, window->bounds.start, size, alignment);
    return start + size > window->bounds.end ? 0 : start;
}

bool rd_address_choose(struct rd_address_space *space, uint64_t size, uint64_t page_size,
                       struct rd_address_range *range)
{
    for (size_t i = 0; i < G_N_ELEMENTS(space->windows); i++) {
        struct rd_address_window *window = &space->windows[i];
        uint64_t start = find_in(window, space->taken, size, MAX(GRANULE, page_size));

        if (!start)
            continue;
        rd_address_claim(space, start, size, range);
        window->next = range->end + GRANULE;
        return true;
    }
    return false;
}

void rd_address_claim(struct rd_address_space *space, uint64_t start, uint64_t size,
                      struct rd_address_range *range)
{
    *range = (struct rd_address_range){start, start + size};
    g_tree_insert(space->taken, range, range);
}

void rd_address_release(struct rd_address_space *space, struct rd_address_range *range)
{
    g_tree_remove(space->taken, range);
}
