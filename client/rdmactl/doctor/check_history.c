/* SPDX-License-Identifier: MIT */
/* What has happened to a port lately, by the daemon's account or else by its counters. */
#include <inttypes.h>

#include "client/rdmactl/doctor/checks.h"
#include "client/rdmactl/output/format.h"

static bool daemon_saw(const struct port_history *history, const char *counter)
{
    for (size_t i = 0; history && i < history->rises.count; i++)
        if (g_str_equal(history->rises.items[i].counter, counter))
            return true;
    return false;
}

static void append_rise(GString *text, const struct counter_rise *rise)
{
    g_string_append_printf(text, "%s%s by %" PRIu64, text->len ? ", " : "", rise->counter,
                           rise->rise);
}

static void check_errors(struct exam *exam, const struct exam_port *it)
{
    g_autoptr(GString) rises = g_string_new(NULL);
    g_autoptr(GString) full = g_string_new(NULL);

    for (size_t i = 0; it->history && i < it->history->rises.count; i++)
        append_rise(rises, &it->history->rises.items[i]);
    RD_EACH (rise, it->reading->rises)
        if (!daemon_saw(it->history, rise->counter))
            append_rise(rises, rise);
    RD_EACH (name, it->reading->saturated)
        g_string_append_printf(full, "%s%s", full->len ? ", " : "", *name);
    if (rises->len)
        find_on_port(exam, FINDING_errors_rising, it,
                     SAY("Error counters have risen lately: %s.", rises->str),
                     SAY(CABLE_ADVICE " for symbol, link and receive errors. Discards, sequence "
                                      "errors and time-outs mean lost packets: check flow "
                                      "control, ECN and MTUs along the path."));
    if (full->len)
        find_on_port(exam, FINDING_counter_saturated, it,
                     SAY("These counters are full, and hide new errors: %s.", full->str),
                     SAY("Clear them with 'perfquery -R -C %s -P %u'.",
                         shell_word(it->device->name), it->port->number));
}

static void check_downs(struct exam *exam, const struct exam_port *it)
{
    uint64_t count = it->history ? it->history->recent_downs : it->reading->downs;
    g_autofree char *times = format_count(count, "time");
    g_autofree char *window = format_duration(exam->facts->daemon.window_seconds);
    const char *device = shell_word(it->device->name);

    if (it->history && it->history->flapping)
        find_on_port(exam, FINDING_port_flapping, it,
                     SAY("It has gone down %s in the last %s.", times, window),
                     SAY(CABLE_ADVICE ". 'rdmactl port health %s' lists the downs.", device));
    else if (count > 0 && rd_port_is_active(it->port) && it->history)
        find_on_port(exam, FINDING_port_was_down, it,
                     SAY("It has gone down %s in the last %s.", times, window),
                     SAY("'rdmactl port health %s' tells when, and what that hit.", device));
    else if (count > 0 && rd_port_is_active(it->port))
        find_on_port(exam, FINDING_port_was_down, it,
                     SAY("It has gone down %s since its counters began.", times),
                     SAY("'dmesg' may tell when."));
}

static void check_speed(struct exam *exam, const struct exam_port *it)
{
    const struct port_history *history = it->history;

    if (!history || !history->degraded || !history->rate_mbps)
        return;

    g_autofree char *rate = format_link_rate(history->rate_mbps);
    g_autofree char *best = format_link_rate(history->best_rate_mbps);

    find_on_port(exam, FINDING_port_degraded, it,
                 SAY("It runs at %s (%uX), and has had %s (%uX).", rate, history->lanes, best,
                     history->best_lanes),
                 SAY(CABLE_ADVICE ". If this is meant, run 'rdmactl port reset-health %s --port "
                                  "%u'.",
                     shell_word(it->device->name), it->port->number));
}

void check_history(struct exam *exam, const struct exam_port *it)
{
    check_errors(exam, it);
    check_downs(exam, it);
    check_speed(exam, it);
}
