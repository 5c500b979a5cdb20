/* SPDX-License-Identifier: MIT */
/* What an Ethernet driver says about pause frames. Netlink does not carry a driver's counters. */
#include "client/rdmactl/doctor/ethtool.h"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/*
 * The kernel writes as many counters as there are at that moment, whatever room it is given, and
 * their number grows with the channels. Pages that it does not write cost nothing.
 */
#define MAX_COUNTERS 131072

static bool ask(const char *netdev, void *command)
{
    struct ifreq request = {.ifr_data = command};
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return false;
    g_strlcpy(request.ifr_name, netdev, sizeof(request.ifr_name));

    bool has_answer = ioctl(fd, SIOCETHTOOL, &request) == 0;

    close(fd);
    return has_answer;
}

bool ethtool_has_global_pause(const char *netdev)
{
    struct ethtool_pauseparam pause = {.cmd = ETHTOOL_GPAUSEPARAM};

    return ask(netdev, &pause) && (pause.rx_pause || pause.tx_pause);
}

void note_counter(struct pause_counts *counts, const char *name, uint64_t value)
{
    bool is_sent = name[0] == 't';

    if (g_str_has_prefix(name, "tx_pause_storm_")) {
        counts->storms += value;
    } else if (g_str_equal(name, "link_down_events_phy")) {
        RD_SET(counts, link_downs, value);
    } else if (g_pattern_match_simple("?x_global_pause_duration", name)) {
        counts->paused_us[PRIORITY_COUNT][is_sent] = value;
    } else if (g_pattern_match_simple("?x_prio?_pause_duration", name)) {
        int priority = g_ascii_digit_value(name[strlen("rx_prio")]);

        if (priority >= 0 && priority < PRIORITY_COUNT)
            counts->paused_us[priority][is_sent] = value;
    }
}

void ethtool_read_counts(const char *netdev, struct pause_counts *counts)
{
    g_autofree struct ethtool_gstrings *names =
        g_malloc0(sizeof(*names) + (size_t)MAX_COUNTERS * ETH_GSTRING_LEN);
    g_autofree struct ethtool_stats *values =
        g_malloc0(sizeof(*values) + MAX_COUNTERS * sizeof(*values->data));

    names->cmd = ETHTOOL_GSTRINGS;
    names->string_set = ETH_SS_STATS;
    values->cmd = ETHTOOL_GSTATS;
    if (!ask(netdev, names) || !ask(netdev, values) || names->len != values->n_stats)
        return;
    counts->time = g_get_monotonic_time();
    for (size_t i = 0; i < names->len; i++) {
        char name[ETH_GSTRING_LEN + 1] = {0};

        memcpy(name, names->data + i * ETH_GSTRING_LEN, ETH_GSTRING_LEN);
        note_counter(counts, name, values->data[i]);
    }
}

void note_pauses(const struct pause_counts *before, const struct pause_counts *after,
                 struct link_qos *link)
{
    uint64_t longest = 0;

    link->storms = MIN(after->storms, UINT32_MAX);
    if (!before->time || after->time <= before->time)
        return;
    if (after->storms > before->storms)
        link->new_storms = MIN(after->storms - before->storms, UINT32_MAX);
    for (size_t i = 0; i < G_N_ELEMENTS(after->paused_us); i++)
        for (size_t way = 0; way < 2; way++)
            if (after->paused_us[i][way] > before->paused_us[i][way])
                longest = MAX(longest, after->paused_us[i][way] - before->paused_us[i][way]);

    uint64_t elapsed = after->time - before->time;

    link->paused_percent = MIN(longest, elapsed) * 100 / elapsed;
}
