/* SPDX-License-Identifier: MIT */
/* Choosing regions' addresses. */
#include "daemon/region/address.h"
#include "tests/unit/suites.h"

#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

static const unsigned int widths[] = {32, 38, 39, 42, 47, 48};

START_TEST(ranges_are_apart_aligned_and_within_the_width)
{
    uint64_t top = UINT64_C(1) << widths[_i];
    struct rd_address_range ranges[64] = {0};
    g_autoptr(GRand) random = seeded(_i);
    struct rd_address_space space;

    rd_address_space_init(&space, widths[_i]);
    for (int round = 0; round < 2000; round++) {
        struct rd_address_range *range = &ranges[g_rand_int_range(random, 0, 64)];
        uint64_t size = (top >> g_rand_int_range(random, 11, 24)) + 1;
        uint64_t page_size = widths[_i] >= 47 && g_rand_boolean(random) ? GIB : 4096;

        rd_address_release(&space, range);
        ck_assert(rd_address_choose(&space, size, page_size, range));
        ck_assert(range->start >= top / 2 && range->end < top / 3 * 2);
        ck_assert(range->end - range->start == size);
        ck_assert(range->start % MAX(page_size, 2 * MIB) == 0);
        for (const struct rd_address_range *other = ranges; other < ranges + 64; other++)
            ck_assert(other == range || other->end < range->start || range->end < other->start);
    }
    g_tree_unref(space.taken);
}
END_TEST

START_TEST(a_full_space_refuses_until_a_range_is_released)
{
    struct rd_address_range stored, second;
    struct rd_address_space space;

    rd_address_space_init(&space, 39);
    ck_assert(!rd_address_choose(&space, 65 * GIB, 4096, &second));
    rd_address_claim(&space, 280 * GIB, GIB, &stored);
    ck_assert(!rd_address_choose(&space, 64 * GIB, 4096, &second));
    rd_address_release(&space, &stored);
    ck_assert(rd_address_choose(&space, 64 * GIB, 4096, &second));
    g_tree_unref(space.taken);
}
END_TEST

Suite *address_suite(void)
{
    Suite *suite = suite_create("address");
    TCase *test_case = add_case(suite, "address");

    tcase_add_loop_test(test_case, ranges_are_apart_aligned_and_within_the_width, 0,
                        G_N_ELEMENTS(widths));
    tcase_add_test(test_case, a_full_space_refuses_until_a_range_is_released);
    return suite;
}
