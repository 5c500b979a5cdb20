/* SPDX-License-Identifier: MIT */
/* What the doctor makes of DCB and pause counters, which no software device has. */
#include "client/rdmactl/doctor/ethtool.h"
#include "client/rdmactl/doctor/netlink.h"
#include "protocol/value.h"
#include "tests/unit/suites.h"

#include <libmnl/libmnl.h>
#include <linux/dcbnl.h>

static void put_apps(struct nlmsghdr *message, uint16_t table_type, const struct dcb_app *apps,
                     size_t count)
{
    struct nlattr *table = mnl_attr_nest_start(message, table_type);

    for (size_t i = 0; i < count; i++)
        mnl_attr_put(message, DCB_ATTR_IEEE_APP, sizeof(*apps), &apps[i]);
    mnl_attr_nest_end(message, table);
}

/* Laid out as by the kernel's dcbnl_ieee_fill(), with the switch's settings after the card's. */
START_TEST(the_cards_own_pfc_and_dscp_entries_are_taken)
{
    static const struct dcb_app own[] = {{IEEE_8021QAZ_APP_SEL_ETHERTYPE, 4, 46},
                                         {IEEE_8021QAZ_APP_SEL_DSCP, 3, 26},
                                         {IEEE_8021QAZ_APP_SEL_DSCP, 3, 64}};
    _Alignas(struct nlmsghdr) char buffer[1024] = {0};
    struct nlmsghdr *message = mnl_nlmsg_put_header(buffer);
    struct link_qos link = {0};

    mnl_nlmsg_put_extra_header(message, sizeof(struct dcbmsg));
    mnl_attr_put_strz(message, DCB_ATTR_IFNAME, "eth0");

    struct nlattr *ieee = mnl_attr_nest_start(message, DCB_ATTR_IEEE);

    mnl_attr_put(message, DCB_ATTR_IEEE_PFC, sizeof(struct ieee_pfc),
                 &(struct ieee_pfc){.pfc_cap = 7, .pfc_en = 1 << 3});
    put_apps(message, DCB_ATTR_IEEE_APP_TABLE, own, G_N_ELEMENTS(own));
    mnl_attr_put(message, DCB_ATTR_IEEE_PEER_PFC, sizeof(struct ieee_pfc),
                 &(struct ieee_pfc){.pfc_en = 1 << 5});
    put_apps(message, DCB_ATTR_IEEE_PEER_APP, own, G_N_ELEMENTS(own));
    mnl_attr_nest_end(message, ieee);

    netlink_parse_dcb(message, &link);
    ck_assert(link.has_pfc);
    ck_assert_uint_eq(link.pfc, 1 << 3);
    ck_assert_uint_eq(link.dscp_map.count, 1);
    ck_assert_uint_eq(link.dscp_map.items->dscp, 26);
    ck_assert_uint_eq(link.dscp_map.items->priority, 3);
    rd_value_clear(link_qos_record(), &link);
}
END_TEST

START_TEST(the_longest_pause_and_new_storms_count)
{
    struct pause_counts before = {.time = 1000000}, after = {.time = 2000000};
    struct link_qos link = {0};

    note_counter(&before, "rx_prio3_pause_duration", 5000000);
    note_counter(&before, "tx_global_pause_duration", 9000000);
    note_counter(&before, "tx_pause_storm_warning_events", 2);
    note_counter(&after, "rx_prio3_pause_duration", 5600000);
    note_counter(&after, "tx_prio3_pause_duration", 100000);
    note_counter(&after, "rx_prio3_pause_transition", 900000);
    note_counter(&after, "tx_global_pause_duration", 0); /* it was reset */
    note_counter(&after, "tx_pause_storm_warning_events", 2);
    note_counter(&after, "tx_pause_storm_error_events", 1);

    note_pauses(&(struct pause_counts){0}, &after, &link);
    ck_assert(link.storms == 3 && link.new_storms == 0 && link.paused_percent == 0);
    note_pauses(&before, &after, &link);
    ck_assert(link.storms == 3 && link.new_storms == 1 && link.paused_percent == 60);
}
END_TEST

Suite *flow_control_suite(void)
{
    Suite *suite = suite_create("flow control");
    TCase *test_case = add_case(suite, "flow control");

    tcase_add_test(test_case, the_cards_own_pfc_and_dscp_entries_are_taken);
    tcase_add_test(test_case, the_longest_pause_and_new_storms_count);
    return suite;
}
