/* SPDX-License-Identifier: MIT */
/* Sizes, rates and GUIDs as text. */
#include "protocol/format.h"
#include "tests/unit/suites.h"

#define REFUSED UINT64_MAX

struct example {
    const char *text;
    uint64_t value;
};

static const struct example sizes[] = {
    {"4096", 4096},    {"0x1000", 4096},   {"64MiB", 64 << 20},   {"64 mib", 64 << 20},
    {"1.5G", 3 << 29}, {"10MB", 10000000}, {"7 bytes", 7},        {"", REFUSED},
    {"MiB", REFUSED},  {"-1", REFUSED},    {"1.5", REFUSED},      {"0.3KiB", REFUSED},
    {"1iB", REFUSED},  {"4Gbit", REFUSED}, {"99999PiB", REFUSED}, {"18446744073709551616", REFUSED},
};

START_TEST(sizes_are_exact_or_refused)
{
    uint64_t bytes;

    ck_assert_uint_eq(rd_parse_size(sizes[_i].text, &bytes) ? bytes : REFUSED, sizes[_i].value);
}
END_TEST

static const struct example rates[] = {
    {"4096", 4096}, {"4Gbit", 4000}, {"4 Gbit/s", 4000},    {"2.5Gbps", 2500},  {"100 Mb/s", 100},
    {"4G", 4000},   {"2000kbit", 2}, {"1500kbit", REFUSED}, {"4GB/s", REFUSED}, {"4GiB", REFUSED},
};

START_TEST(rates_are_whole_units_or_refused)
{
    uint64_t rate;

    ck_assert_uint_eq(rd_parse_rate(rates[_i].text, "Mbit/s", &rate) ? rate : REFUSED,
                      rates[_i].value);
}
END_TEST

START_TEST(guids_keep_their_last_bit)
{
    uint64_t even, odd;

    ck_assert(rd_parse_guid("fedc:ba98:7654:3210", &even));
    ck_assert(rd_parse_guid("0xFEDCBA9876543211", &odd));
    ck_assert_int_eq(g_strcmp0(rd_format_guid(even).text, "fedc:ba98:7654:3210"), 0);
    ck_assert_int_eq(g_strcmp0(rd_format_guid(odd).text, "fedc:ba98:7654:3211"), 0);
    ck_assert(!rd_parse_guid("fedc:ba98:7654:321", &odd));
    ck_assert(!rd_parse_guid("fedc:ba98:7654:32100", &odd));
}
END_TEST

Suite *format_suite(void)
{
    Suite *suite = suite_create("spelling");
    TCase *tests = add_case(suite, "spelling");

    tcase_add_loop_test(tests, sizes_are_exact_or_refused, 0, G_N_ELEMENTS(sizes));
    tcase_add_loop_test(tests, rates_are_whole_units_or_refused, 0, G_N_ELEMENTS(rates));
    tcase_add_test(tests, guids_keep_their_last_bit);
    return suite;
}
