/* SPDX-License-Identifier: MIT */
/* port.health and port.reset_health. */
#include "daemon/core/request.h"
#include "daemon/device/identity.h"
#include "daemon/device/queries.h"
#include "daemon/process/faults.h"
#include "daemon/telemetry/findings.h"
#include "daemon/telemetry/health.h"
#include "daemon/telemetry/sampler.h"
#include "protocol/encode.h"
#include "protocol/value.h"

enum status {
    HEALTHY,
    UNUSED,
    DEGRADED,
    FLAPPING,
    DOWN,
    MISSING,
};

static const struct rd_name statuses[] = {
    {"healthy", HEALTHY},
    {"unused", UNUSED},
    {"degraded", DEGRADED},
    {"flapping", FLAPPING},
    {"down", DOWN},
    {"missing", MISSING},
    {0},
};

#define HEALTH_QUERY(X) \
    X(DEVICE, device, "Only this device, which may be missing") \
    X(U32, port, "Only this port", .min = 1) \
    X(BOOL, cached, "Answer from the last poll, without reading the ports")
RD_PARAMS(health_query, HEALTH_QUERY);

#define OUTAGE(X) \
    X(TIME, time, "When the daemon learnt of it", .column = true) \
    X(TIME, after, "The earliest that it can have been, if no event told", .optional = true) \
    X(COUNT, count, "How many downs it stands for; 0 until it is confirmed", .column = true) \
    X(COUNT, duration_ms, "How long it lasted, or has so far; null if nobody saw", .unit = "ms", \
      .nullable = true, .column = true) \
    X(BOOL, ongoing, "Whether the port is still down", .column = true) \
    X(ENUM(rd_down_sources), source, "What told of it", .column = true) \
    X(RATE, rate_mbps, "The rate that the link came back with", .unit = "Mbit/s", \
      .nullable = true, .column = true) \
    X(U32, lanes, "The width that it came back with", .nullable = true) \
    X(U32, object_count, "How many objects it hit") \
    X(LIST(STRING), objects, "The first of them, as far as you may see them", .column = true) \
    X(INLINE(rd_affected_processes), processes, "")
RD_RESULT(outage, OUTAGE);

#define ERROR_RISE(X) \
    X(STRING, counter, "Its name", .column = true) \
    X(U64, rise, "By how much, since it last stood still for a window", .column = true)
RD_RESULT(error_rise, ERROR_RISE);

#define PORT_HEALTH(X) \
    X(STRING, device, "The device", .column = true) \
    X(U32, port, "The port", .column = true) \
    X(ENUM(statuses), status, "The worst that holds for it", .column = true) \
    X(ENUM(rd_device_roles), role, "What its device is for") \
    X(BOOL, up, "Whether it is active") \
    X(BOOL, expected_up, "Whether it has ever been, or the settings expect it") \
    X(BOOL, flapping, "Whether it has gone down too often within the window") \
    X(BOOL, degraded, "Whether it is slower or narrower than it has been") \
    X(BOOL, stalled, "Whether its files do not answer, so that only events are heard") \
    X(RATE, rate_mbps, "Its rate, while it is up", .unit = "Mbit/s", .nullable = true, \
      .column = true) \
    X(U32, lanes, "Its width, while it is up", .nullable = true) \
    X(RATE, best_rate_mbps, "The highest rate that it has had", .unit = "Mbit/s", \
      .nullable = true) \
    X(U32, best_lanes, "The greatest width that it has had", .nullable = true) \
    X(TIME, since, "When its history began; null if it was never seen", .nullable = true) \
    X(COUNT, down_count, "Its downs since then", .column = true) \
    X(COUNT, recent_downs, "Its downs within the window", .column = true) \
    X(TIME, last_flapping, "When it last went down while flapping", .nullable = true, \
      .column = true) \
    X(LIST(STRUCT(error_rise)), rising_errors, "Error counters that rose within the window") \
    X(LIST(STRUCT(outage)), downs, "Its latest downs, oldest first")
RD_RESULT(port_health, PORT_HEALTH);

#define HEALTH_REPORT(X) \
    X(LIST(STRUCT(port_health)), items, "The ports") \
    X(LIST(STRUCT(rd_finding)), findings, \
      "What falls short of \"expect\" or of its like; with \"device\", only about those ports") \
    X(U32, flap_count, "How many downs within the window are flapping") \
    X(U32, flap_window_seconds, "The window", .unit = "s")
RD_RESULT(health_report, HEALTH_REPORT);

/* A finding about a whole device does not count against a port that is not in use. */
static bool has_finding(const struct rd_history *history, const struct rd_findings *findings)
{
    RD_EACH (finding, findings->list) {
        if (rd_finding_concerns(finding, history->past.name, history->past.port) &&
            (finding->has_port || rd_health_is_up(history)))
            return true;
    }
    return false;
}

static enum status status_of(const struct rd_history *history, const struct rd_findings *findings)
{
    bool is_expected = rd_health_is_expected_up(history);
    bool is_at_fault = has_finding(history, findings);

    if (!history->device)
        return is_expected ? MISSING : UNUSED;
    if (!rd_health_is_up(history) && (is_expected || is_at_fault))
        return DOWN;
    if (rd_health_is_flapping(history))
        return FLAPPING;
    if (rd_health_is_degraded(history) || is_at_fault)
        return DEGRADED;
    return is_expected ? HEALTHY : UNUSED;
}

static void describe_down(const struct rd_down *down, const struct rd_session *session,
                          struct outage *outage)
{
    uint64_t end = down->ongoing ? MAX((uint64_t)g_get_real_time(), down->time) : down->end;

    *outage = (struct outage){
        .time = (int64_t)down->time,
        .after = (int64_t)down->after,
        .has_after = down->has_after,
        .count = down->count,
        .duration_ms = (end - down->time) / 1000,
        .has_duration_ms = end >= down->time,
        .ongoing = down->ongoing,
        .source = down->source,
        .rate_mbps = down->rate_mbps,
        .has_rate_mbps = down->has_rate_mbps,
        .lanes = down->lanes,
        .has_lanes = down->has_lanes,
        .object_count = down->affected_count,
        .objects.items = g_new(char *, down->affected.count),
        .processes = rd_affected_processes_copy(&down->processes, session, SIZE_MAX),
    };
    RD_EACH (entry, down->affected) {
        if (rd_session_sees(session, rd_user_find(entry->uid, entry->capped)))
            outage->objects.items[outage->objects.count++] = g_strdup(entry->id);
    }
}

static void describe_errors(const struct rd_sampled_port *port, struct port_health *health)
{
    health->rising_errors.items = g_new(struct error_rise, port->sample.count);
    for (size_t i = 0; i < port->sample.count; i++) {
        const struct rd_reading *reading = &port->sample.readings[i];
        uint64_t rise = rd_recent_errors(port, reading);

        if (rise)
            health->rising_errors.items[health->rising_errors.count++] =
                (struct error_rise){.counter = g_strdup(reading->name), .rise = rise};
    }
}

static void describe(const struct rd_history *history, const struct rd_findings *findings,
                     const struct rd_session *session, struct port_health *health)
{
    const struct rd_port_past *past = &history->past;
    const struct rd_sampled_device *sampled = rd_sampled(history->device);
    bool is_up = rd_health_is_up(history);

    *health = (struct port_health){
        .device = g_strdup(past->name),
        .port = past->port,
        .status = status_of(history, findings),
        .role = past->role,
        .up = is_up,
        .expected_up = rd_health_is_expected_up(history),
        .flapping = rd_health_is_flapping(history),
        .degraded = rd_health_is_degraded(history),
        .stalled = sampled && sampled->is_stalled,
        .rate_mbps = past->rate_mbps,
        .has_rate_mbps = is_up && past->rate_mbps,
        .lanes = past->lanes,
        .has_lanes = is_up && past->lanes,
        .best_rate_mbps = past->best_rate_mbps,
        .has_best_rate_mbps = past->best_rate_mbps != 0,
        .best_lanes = past->best_lanes,
        .has_best_lanes = past->best_lanes != 0,
        .since = (int64_t)past->since,
        .has_since = past->has_since,
        .down_count = past->down_count,
        .recent_downs = rd_health_recent_downs(history),
        .last_flapping = (int64_t)past->last_flapping,
        .has_last_flapping = past->has_last_flapping,
    };
    if (sampled)
        describe_errors(&sampled->ports[past->port - 1], health);
    RD_LIST_ALLOCATE(health->downs, past->downs.count);
    for (size_t i = 0; i < past->downs.count; i++)
        describe_down(&past->downs.items[i], session, &health->downs.items[i]);
}

/* For a device and port that have no history. */
static int refuse_unknown(const char *name, uint32_t port, struct rd_error *error)
{
    const struct rd_device *device = rd_device_find_usable(name, error);

    if (!device)
        return -error->number;
    if (rd_device_is_ignored(device))
        return rd_fail(error, ENODEV, "The settings ignore %s, so it is not read.", device->name);
    if (device->info->role == RD_DEVICE_REPRESENTOR)
        return rd_fail_param(error, "port", "%s is a representor, so only its first port is read.",
                             device->name);
    return rd_fail_param(error, "port", "%s has no port %u.", device->name, MAX(port, 1));
}

static void add_findings(const struct rd_findings *findings, bool takes_all,
                         struct health_report *report)
{
    RD_EACH (finding, findings->list) {
        bool is_wanted = takes_all;

        RD_EACH (item, report->items)
            is_wanted = is_wanted || rd_finding_concerns(finding, item->device, item->port);
        if (!is_wanted)
            continue;

        g_autofree struct rd_finding *copy = rd_value_copy(rd_finding_record(), finding);

        *RD_LIST_APPEND(report->findings) = *copy;
    }
}

static void answer(void *data)
{
    struct rd_request *request = data;
    const struct health_query *query = request->decoded;
    const struct rd_findings *findings = rd_findings_update();
    g_autoptr(GPtrArray) ports =
        rd_health_ports(query->device ? rd_device_find(query->device, NULL) : NULL);
    struct health_report report = {
        .items.items = g_new(struct port_health, ports->len),
        .flap_count = rd_settings()->health.flap_count,
        .flap_window_seconds = rd_settings()->health.flap_window_seconds,
    };

    for (guint i = 0; i < ports->len; i++) {
        const struct rd_history *history = ports->pdata[i];

        if ((!query->device || rd_health_is_of_device(history, query->device)) &&
            (!query->has_port || history->past.port == query->port))
            describe(history, findings, request->session,
                     &report.items.items[report.items.count++]);
    }
    add_findings(findings, !query->device && !query->has_port, &report);
    if (query->device && report.items.count == 0)
        refuse_unknown(query->device, query->port, &request->error);
    else
        rd_encode(&(struct rd_encoder){.out = request->result}, health_report_record(), &report);
    rd_value_clear(health_report_record(), &report);
    rd_request_answer(request);
    rd_request_finish(request);
}

/* The reading may have found a down, whose processes belong in the answer. */
static void on_refreshed(void *request)
{
    rd_inquiries_await(answer, request);
}

static void start(struct rd_request *request, const void *params)
{
    const struct health_query *query = params;
    const struct rd_device *device = query->device ? rd_device_find(query->device, NULL) : NULL;

    if (query->cached || (query->device && !device))
        answer(request);
    else
        rd_sampler_refresh(device, on_refreshed, request);
}

static struct rd_history *find_history(const struct rd_port_query *query)
{
    const GPtrArray *histories = rd_histories();
    struct rd_history *found = NULL;

    /* A device that is missing may have left its name to another. */
    for (guint i = 0; i < histories->len; i++) {
        struct rd_history *history = histories->pdata[i];

        if (history->past.port == query->port && rd_health_is_of_device(history, query->device) &&
            (!found || !history->device))
            found = history;
    }
    return found;
}

static void answer_reset(void *data)
{
    struct rd_request *request = data;

    g_string_assign(request->result, "{}");
    rd_request_answer(request);
    rd_request_finish(request);
}

static void start_reset(struct rd_request *request, const void *params)
{
    const struct rd_port_query *query = params;
    struct rd_history *history = find_history(query);

    if (!history) {
        refuse_unknown(query->device, query->port, &request->error);
        return answer_reset(request);
    }

    const struct rd_device *device = history->device;

    rd_history_forget(history);
    if (!device)
        return answer_reset(request);
    rd_forget_errors(device, query->port);
    rd_sampler_refresh(device, answer_reset, request);
}

static const struct rd_method methods[] = {
    {"port.health", "Show each port's downs, flaps and losses of speed", health_query_record,
     health_report_record, .start = start, RD_QUERY},
    {"port.reset_health", "Forget a port's history, and take its present state as normal",
     rd_port_query_record, .role = RD_ADMIN, .start = start_reset},
    {0},
};

RD_MODULE(port_health, .methods = methods);
