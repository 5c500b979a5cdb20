/* SPDX-License-Identifier: MIT */
/* Choosing a GID. */
#include "daemon/device/gid_choice.h"
#include "protocol/format.h"
#include "tests/unit/suites.h"

#include <string.h>

/* A table is addresses from index 0 on, "-" for an empty place; odd places are RoCE v2. */
static const struct {
    const char *table;
    enum rd_family family;
    int index;
    const char *reason;
} choices[] = {
    {"fe80::1 fe80::1 192.0.2.1 192.0.2.1", RD_ANY_FAMILY, 3, "routable IPv4"},
    {"fe80::1 fe80::1 2001:db8::1 2001:db8::1", RD_ANY_FAMILY, 3, "routable IPv6"},
    {"- - - - fe80::2 fe80::2 192.0.2.2 192.0.2.2", RD_ANY_FAMILY, 7, "routable IPv4"},
    {"2001:db8::1 2001:db8::1 192.0.2.1 192.0.2.1", RD_ANY_FAMILY, 3, "routable IPv4"},
    {"192.0.2.1 192.0.2.1 2001:db8::1 2001:db8::1", RD_IPV6, 3, "routable IPv6"},
    {"169.254.0.1 169.254.0.1 fd00::1 fd00::1", RD_ANY_FAMILY, 3, "routable IPv6"},
    {"fe80::1 fe80::1 192.0.2.1", RD_ANY_FAMILY, 2, "only for RoCE v1"},
    {"fe80::1 fe80::1", RD_ANY_FAMILY, 1, "link-local"},
    {"fe80::1 fe80::1", RD_IPV4, -1, ""},
};

START_TEST(the_best_gid_is_chosen_by_address_and_type)
{
    g_auto(GStrv) places = g_strsplit(choices[_i].table, " ", -1);
    struct rd_gid_entry entries[9] = {{.port = 2, .index = 99, .type = IBV_GID_TYPE_IB}};
    struct rd_ports ports = {.gids = {entries, 1}};
    const char *reason = "";

    for (uint32_t index = 0; places[index]; index++) {
        struct rd_gid_entry *entry = &entries[ports.gids.count];

        *entry =
            (struct rd_gid_entry){.port = 1,
                                  .index = index,
                                  .type = index % 2 ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_ROCE_V1};
        ports.gids.count += rd_parse_gid(places[index], &entry->gid);
    }

    const struct rd_gid_entry *best = rd_gid_choose(
        &ports, &(struct rd_gid_wish){.port = 1, .family = choices[_i].family}, &reason);

    ck_assert_int_eq(best ? (int)best->index : -1, choices[_i].index);
    ck_assert_ptr_nonnull(strstr(reason, choices[_i].reason));
}
END_TEST

Suite *gid_suite(void)
{
    Suite *suite = suite_create("gid");

    tcase_add_loop_test(add_case(suite, "gid"), the_best_gid_is_chosen_by_address_and_type, 0,
                        G_N_ELEMENTS(choices));
    return suite;
}
