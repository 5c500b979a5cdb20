/* SPDX-License-Identifier: MIT */
/* What has happened to a port lately, by the daemon's account or else by its counters. */
#include "client/rdmactl/doctor/exam.h"
#include "client/rdmactl/output/format.h"

#define CABLE_ADVICE "Reseat, clean or replace the cable and its modules"

json_object *health_of(const struct exam *exam, json_object *port)
{
    EACH_ITEM (item, member(exam->health, "items"))
        if (member_is(item.value, "device", member_text(port, "device")) &&
            member_number(item.value, "port") == member_number(port, "port") &&
            !member_is(item.value, "status", "missing"))
            return item.value;
    return NULL;
}

static char *format_window(const struct exam *exam)
{
    return format_duration(member_number(exam->health, "flap_window_seconds"));
}

static bool lists_counter(json_object *rises, const char *counter)
{
    EACH_ITEM (rise, rises)
        if (member_is(rise.value, "counter", counter))
            return true;
    return false;
}

static void append_rises(GString *text, json_object *rises, json_object *told)
{
    EACH_ITEM (rise, rises)
        if (!lists_counter(told, member_text(rise.value, "counter")))
            g_string_append_printf(text, "%s%s by %s", text->len ? ", " : "",
                                   member_text(rise.value, "counter"),
                                   member_text(rise.value, "rise"));
}

static void check_errors(struct exam *exam, json_object *port, json_object *health)
{
    g_autoptr(GString) rises = g_string_new(NULL);
    g_autofree char *full = format_value(NULL, member(port, "saturated"));

    append_rises(rises, member(health, "rising_errors"), NULL);
    append_rises(rises, member(port, "rising_errors"), member(health, "rising_errors"));
    if (rises->len)
        findings_add(&exam->findings, FINDING_errors_rising, subject_of(port),
                     SAY("Error counters have risen lately: %s.", rises->str),
                     SAY(CABLE_ADVICE " for symbol, link and receive errors. Discards, sequence "
                                      "errors and time-outs mean lost packets: check flow "
                                      "control, ECN and MTUs along the path."));
    if (full)
        findings_add(&exam->findings, FINDING_counter_saturated, subject_of(port),
                     SAY("These counters are full, and hide new errors: %s.", full),
                     SAY("Clear them with 'perfquery -R -C %s -P %s'.",
                         shell_word(member_text(port, "device")), member_text(port, "port")));
}

static void check_downs(struct exam *exam, json_object *port, json_object *health)
{
    int64_t count = health ? member_number(health, "recent_downs") : member_number(port, "downs");
    g_autofree char *times = format_count(count, "time");
    g_autofree char *window = format_window(exam);
    const char *device = member_text(port, "device");

    if (member_true(health, "flapping"))
        findings_add(
            &exam->findings, FINDING_port_flapping, subject_of(port),
            SAY("It has gone down %s in the last %s.", times, window),
            SAY(CABLE_ADVICE ". 'rdmactl port health %s' lists the downs.", shell_word(device)));
    else if (count > 0 && is_active(port) && health)
        findings_add(
            &exam->findings, FINDING_port_was_down, subject_of(port),
            SAY("It has gone down %s in the last %s.", times, window),
            SAY("'rdmactl port health %s' tells when, and what that hit.", shell_word(device)));
    else if (count > 0 && is_active(port))
        findings_add(&exam->findings, FINDING_port_was_down, subject_of(port),
                     SAY("It has gone down %s since its counters began.", times),
                     SAY("'dmesg' may tell when."));
}

static void check_speed(struct exam *exam, json_object *port, json_object *health)
{
    if (!member_true(health, "degraded") || !member(health, "rate_mbps"))
        return;

    g_autofree char *rate = format_link_rate(member_number(health, "rate_mbps"));
    g_autofree char *best = format_link_rate(member_number(health, "best_rate_mbps"));

    findings_add(&exam->findings, FINDING_port_degraded, subject_of(port),
                 SAY("It runs at %s (%dX), and has had %s (%dX).", rate,
                     (int)member_number(health, "lanes"), best,
                     (int)member_number(health, "best_lanes")),
                 SAY(CABLE_ADVICE ". If this is meant, run 'rdmactl port reset-health %s --port "
                                  "%s'.",
                     shell_word(member_text(port, "device")), member_text(port, "port")));
}

void check_history(struct exam *exam, json_object *port)
{
    json_object *health = health_of(exam, port);

    check_errors(exam, port, health);
    check_downs(exam, port, health);
    check_speed(exam, port, health);
}
