/* SPDX-License-Identifier: MIT */
/* What the daemon counts of itself. Anyone may read it, so it names no user and no object. */
#include "daemon/telemetry/daemon_metrics.h"

#include "daemon/core/event.h"
#include "daemon/core/registry.h"

static const struct {
    int64_t microseconds;
    const char *label;
} buckets[] = {
    {100, "0.0001"}, {1000, "0.001"},  {10000, "0.01"},     {100000, "0.1"},
    {1000000, "1"},  {10000000, "10"}, {INT64_MAX, "+Inf"},
};

struct latency {
    uint64_t at_most[G_N_ELEMENTS(buckets)];
    uint64_t microseconds, failures;
};

/* clang-format off */
static const struct rd_metric
    up = {"up", "gauge", "Whether the daemon answered"},
    build_info = {"build_info", "gauge", "The daemon's version"},
    start_time = {"start_time_seconds", "gauge", "When the daemon started"},
    events = {"events_total", "counter", "Events since the daemon started"},
    objects = {"objects", "gauge", "Objects of all users"},
    lost_objects = {"lost_objects", "gauge", "Objects whose device has gone"},
    pinned_bytes = {"pinned_bytes", "gauge", "Registered memory and queues of all users"},
    connections = {"connections", "gauge", "Open connections"},
    duration = {"request_duration_seconds", "histogram", "Time from taking up a request to its answer"},
    failures = {"request_errors_total", "counter", "Requests that were answered with an error"};
/* clang-format on */

static GHashTable *latencies;    /* rd_method -> latency */
static GHashTable *event_counts; /* rd_event_type -> uint64_t */
static int64_t started;

static GHashTable *new_table(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, g_free);
}

/* Zeroed on first use. */
static void *entry_for(GHashTable *table, const void *key, size_t size)
{
    void *entry = g_hash_table_lookup(table, key);

    if (!entry) {
        entry = g_malloc0(size);
        g_hash_table_insert(table, (void *)key, entry);
    }
    return entry;
}

static uint64_t *count_for(GHashTable *table, const void *key)
{
    return entry_for(table, key, sizeof(uint64_t));
}

void rd_metrics_count_request(const struct rd_method *method, int64_t microseconds, bool has_failed)
{
    struct latency *latency = entry_for(latencies, method, sizeof(*latency));

    for (size_t i = 0; i < G_N_ELEMENTS(buckets); i++)
        latency->at_most[i] += microseconds <= buckets[i].microseconds;
    latency->microseconds += microseconds;
    latency->failures += has_failed;
}

static void expose_latency(struct rd_exposition *out, const char *method,
                           const struct latency *latency)
{
    const char *const *labels = RD_LABELS("method", method);

    for (size_t i = 0; i < G_N_ELEMENTS(buckets); i++)
        rd_expose_real(out, &duration, "_bucket",
                       RD_LABELS("method", method, "le", buckets[i].label),
                       (double)latency->at_most[i]);
    rd_expose_real(out, &duration, "_sum", labels, (double)latency->microseconds / G_USEC_PER_SEC);
    rd_expose_real(out, &duration, "_count", labels,
                   (double)latency->at_most[G_N_ELEMENTS(buckets) - 1]);
    rd_expose(out, &failures, labels, latency->failures);
}

static void expose_methods_and_kinds(struct rd_exposition *out)
{
    const GPtrArray *methods = rd_all_methods();

    rd_expose(out, &lost_objects, NULL, rd_lost_object_count());
    for (guint i = 0; i < methods->len; i++) {
        const struct rd_method *method = methods->pdata[i];
        const struct latency *latency = g_hash_table_lookup(latencies, method);

        if (latency)
            expose_latency(out, method->name, latency);
        if (method->verb == RD_VERB_CREATE)
            rd_expose(out, &objects, RD_LABELS("kind", method->kind->name),
                      rd_live_object_count(method->kind));
    }
}

void rd_daemon_metrics_expose(struct rd_exposition *out)
{
    const GPtrArray *types = rd_all_event_types();

    rd_expose(out, &up, NULL, 1);
    rd_expose(out, &build_info, RD_LABELS("version", PACKAGE_VERSION), 1);
    rd_expose(out, &start_time, NULL, started / G_USEC_PER_SEC);
    rd_expose(out, &pinned_bytes, NULL, rd_resource_total(RD_PINNED_BYTES));
    rd_expose(out, &connections, NULL, rd_resource_total(RD_CONNECTIONS));
    /* Also those at 0, so that increase() sees the first one. */
    for (guint i = 0; i < types->len; i++) {
        const struct rd_event_type *type = types->pdata[i];

        if (type != &rd_gap_event)
            rd_expose(out, &events, RD_LABELS("type", type->name), *count_for(event_counts, type));
    }
    expose_methods_and_kinds(out);
}

/* Another module's `start` may raise an event before ours has run. */
static void start(void)
{
    if (started)
        return;
    started = g_get_real_time();
    latencies = new_table();
    event_counts = new_table();
}

static void count_event(const struct rd_event *event)
{
    start();
    ++*count_for(event_counts, event->type);
}

RD_MODULE(daemon_metrics, .start = start, .on_event = count_event);
