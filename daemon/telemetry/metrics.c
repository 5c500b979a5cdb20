/* SPDX-License-Identifier: MIT */
/* The metrics of devices, ports and what is stored, and daemon.metrics. */
#include "daemon/telemetry/metrics.h"

#include "daemon/core/request.h"
#include "daemon/declared/set.h"
#include "daemon/device/discovery.h"
#include "daemon/device/identity.h"
#include "daemon/device/queries.h"
#include "daemon/recovery/loss.h"
#include "daemon/telemetry/daemon_metrics.h"
#include "daemon/telemetry/findings.h"
#include "daemon/telemetry/health.h"
#include "daemon/telemetry/region_metrics.h"
#include "daemon/telemetry/sampler.h"
#include "daemon/telemetry/watched.h"
#include "daemon/telemetry/workload_metrics.h"
#include "protocol/encode.h"
#include "protocol/format.h"

#define BYTES_PER_MBIT UINT64_C(125000)

/* For this long after a scrape's reading, other scrapes use it too. */
#define SHARED_READING_US G_USEC_PER_SEC

#define METRICS(X) X(STRING, text, "The metrics, in Prometheus' text format")
RD_RESULT(metrics, METRICS);

/* clang-format off */
static const struct rd_metric
    info = {"infiniband_info", "gauge", "The device's board, firmware and model"},
    state_id = {"infiniband_state_id", "gauge", "Logical state: 1 down, 2 init, 3 armed, 4 active"},
    physical_state_id = {"infiniband_physical_state_id", "gauge",
                         "Physical state: 2 polling, 3 disabled, 5 link up"},
    rate = {"infiniband_rate_bytes_per_second", "gauge", "Link rate"},
    lifespan = {"infiniband_lifespan_seconds", "gauge", "How long the kernel caches hardware counters"},
    device_info = {"device_info", "gauge", "The device's role, driver and PCI address"},
    device_count = {"devices", "gauge", "Devices that the settings do not ignore"},
    finding = {"finding", "gauge", "Something falls short of the setting expect, or of its like"},
    ports_wanted = {"expected_ports", "gauge", "Working ports that an entry of the setting expect asks for"},
    ports_found = {"working_ports", "gauge", "Ports that meet that entry"},
    usable = {"device_usable", "gauge", "Whether the daemon can open the device"},
    stalled = {"device_stalled", "gauge", "Whether reading its counters has passed the time limit"},
    received = {"port_received_bytes_total", "counter", "Bytes received, on any vendor's device"},
    transmitted = {"port_transmitted_bytes_total", "counter", "Bytes sent, on any vendor's device"},
    packets = {"port_packets_total", "counter", "Packets received and sent, on any vendor's device"},
    errors = {"port_errors_total", "counter", "Faults of the link, and lost packets"},
    statistic = {"port_statistic", "untyped", "A driver's counter that has no metric of its own"},
    saturated = {"port_saturated", "gauge", "A counter that is full, and has stopped"},
    unreadable = {"port_unreadable", "gauge", "A counter whose file gives no number"},
    up = {"port_up", "gauge", "Whether the port is active; 0 too if its device is missing"},
    expected_up = {"port_expected_up", "gauge", "Whether it has ever been up, or the settings expect it"},
    downs = {"port_downs_total", "counter", "Times that it went down, however briefly"},
    flapping = {"port_flapping", "gauge", "Whether it has gone down too often within the window"},
    degraded = {"port_degraded", "gauge", "Whether it is slower or narrower than it has been"},
    best_rate = {"port_best_rate_bytes_per_second", "gauge", "The highest rate that it has had"},
    losses = {"objects_not_restored", "gauge", "Stored objects that did not come back after a restart"},
    failed_sets = {"sets_failed", "gauge", "Declared sets that have a fault, or could not be applied"};
/* clang-format on */

static void expose_reading(struct rd_exposition *out, const char *device, const char *port,
                           const struct rd_reading *reading)
{
    const struct rd_counter_name *known = reading->known;
    const char *const *labels = RD_LABELS("device", device, "port", port, "counter", reading->name);

    if (reading->problem)
        return rd_expose(out, &unreadable, labels, 1);
    if (reading->is_saturated)
        rd_expose(out, &saturated, labels, 1);
    if (known->is_error)
        rd_expose(out, &errors, labels, reading->value);
    if (!known->is_error && !known->metric)
        rd_expose(out, &statistic, labels, reading->value);
    if (!known->metric)
        return;

    g_autofree char *name = g_strconcat("infiniband_", known->metric, "_total", NULL);
    g_autofree char *help =
        g_strconcat("The port's ", known->file, known->counts_words ? ", in bytes" : "", NULL);

    rd_expose(out, &(struct rd_metric){name, "counter", help},
              RD_LABELS("device", device, "port", port), rd_reading_in_units(reading));
}

static void expose_sample(struct rd_exposition *out, const char *device, uint32_t number,
                          const struct rd_sample *sample)
{
    g_autofree char *port = g_strdup_printf("%u", number);
    const char *const *labels = RD_LABELS("device", device, "port", port);
    uint64_t bytes, packets_in, packets_out;

    rd_expose(out, &state_id, labels, sample->state);
    rd_expose(out, &physical_state_id, labels, sample->phys_state);
    if (sample->rate_mbps)
        rd_expose(out, &rate, labels, sample->rate_mbps * BYTES_PER_MBIT);
    if (sample->lifespan_ms)
        rd_expose_real(out, &lifespan, "", labels, sample->lifespan_ms / 1000.0);
    if (rd_sample_traffic(sample, RD_RCV_BYTES, &bytes))
        rd_expose(out, &received, labels, bytes);
    if (rd_sample_traffic(sample, RD_XMIT_BYTES, &bytes))
        rd_expose(out, &transmitted, labels, bytes);
    if (rd_sample_traffic(sample, RD_RCV_PACKETS, &packets_in) &&
        rd_sample_traffic(sample, RD_XMIT_PACKETS, &packets_out))
        rd_expose(out, &packets, labels, packets_in + packets_out);
    for (size_t i = 0; i < sample->count; i++)
        expose_reading(out, device, port, &sample->readings[i]);
}

static void expose_device(struct rd_exposition *out, const struct rd_device *device)
{
    const struct rd_sampled_device *sampled = rd_sampled(device);
    const struct ibv_device_attr *attr = rd_device_attr(device);
    const char *name = device->name;

    if (!rd_discovery_is_released(device))
        rd_expose(out, &usable, RD_LABELS("device", name), device->is_usable);
    if (!sampled)
        return;

    g_autofree char *firmware = g_strndup(attr->fw_ver, sizeof(attr->fw_ver));

    rd_expose(out, &stalled, RD_LABELS("device", name), sampled->is_stalled);
    rd_expose(out, &info,
              RD_LABELS("board_id", sampled->board_id, "device", name, "firmware_version", firmware,
                        "hca_type", sampled->hca_type),
              1);
    /* Old values would pass for a port that is idle, and a VFIO device has no files to sample. */
    for (uint32_t i = 0;
         i < sampled->port_count && !sampled->is_stalled && rd_device_has(device, &rd_kernel_verbs);
         i++)
        expose_sample(out, name, i + 1, &sampled->ports[i].sample);
}

/* Virtual functions that are not watched are only counted, since a host can have hundreds. */
static void expose_devices(struct rd_exposition *out)
{
    const GPtrArray *devices = rd_devices();
    uint64_t counts[RD_DEVICE_MANAGEMENT + 1] = {0};

    for (guint i = 0; i < devices->len; i++) {
        const struct rd_device *device = devices->pdata[i];
        const struct rd_host_device *identity = rd_device_identity(device);
        bool is_identified = identity->depth >= RD_DEPTH_ROLE && !identity->is_ignored;
        bool is_watched = rd_is_watched(device);

        counts[identity->role] += is_identified;
        if (is_identified && (is_watched || identity->role != RD_DEVICE_VIRTUAL_FUNCTION))
            rd_expose(out, &device_info,
                      RD_LABELS("device", device->name, "driver", identity->pci.driver,
                                "pci_address", identity->pci.address, "role",
                                rd_name_of(rd_device_roles, identity->role)),
                      1);
        if (is_watched && (is_identified || !rd_device_has(device, &rd_kernel_verbs)))
            expose_device(out, device);
    }
    for (const struct rd_name *role = rd_device_roles; role->name; role++)
        rd_expose(out, &device_count, RD_LABELS("role", role->name), counts[role->value]);
}

static void expose_findings(struct rd_exposition *out, const struct rd_findings *findings)
{
    RD_EACH (it, findings->list) {
        g_autofree char *port = it->has_port ? g_strdup_printf("%u", it->port) : NULL;

        rd_expose(
            out, &finding,
            RD_LABELS("device", it->device, "id", rd_name_of(rd_finding_ids, it->id), "port", port),
            1);
    }
    for (guint i = 0; i < findings->tallies->len; i++) {
        const struct rd_tally_of_ports *tally =
            &g_array_index(findings->tallies, struct rd_tally_of_ports, i);
        g_autofree char *index = g_strdup_printf("%u", i);

        rd_expose(out, &ports_wanted, RD_LABELS("expectation", index), tally->wanted);
        rd_expose(out, &ports_found, RD_LABELS("expectation", index), tally->found);
    }
}

/* A missing device's name may have passed to another, and no two series may share labels. */
static char *label_of(const struct rd_history *history, const GPtrArray *ports)
{
    const struct rd_port_past *past = &history->past;

    for (guint i = 0; !history->device && i < ports->len; i++) {
        const struct rd_history *other = ports->pdata[i];

        if (other != history && other->past.port == past->port &&
            g_str_equal(other->past.name, past->name))
            return g_strconcat(
                past->name, "@",
                past->pci_address ? past->pci_address : rd_format_guid(past->node_guid).text, NULL);
    }
    return g_strdup(past->name);
}

static void expose_health(struct rd_exposition *out, const struct rd_history *history,
                          const GPtrArray *ports)
{
    const struct rd_port_past *past = &history->past;
    g_autofree char *device = label_of(history, ports);
    g_autofree char *port = g_strdup_printf("%u", past->port);
    const char *const *labels = RD_LABELS("device", device, "port", port);

    rd_expose(out, &up, labels, rd_health_is_up(history));
    rd_expose(out, &expected_up, labels, rd_health_is_expected_up(history));
    rd_expose(out, &downs, labels, past->down_count);
    rd_expose(out, &flapping, labels, rd_health_is_flapping(history));
    rd_expose(out, &degraded, labels, rd_health_is_degraded(history));
    if (past->best_rate_mbps)
        rd_expose(out, &best_rate, labels, past->best_rate_mbps * BYTES_PER_MBIT);
}

/* Anybody may read the metrics, so these name no object, set or user. */
static void expose_failures(struct rd_exposition *out)
{
    g_autoptr(GPtrArray) sets = rd_failed_sets();

    for (const struct rd_name *state = rd_loss_states; state->name; state++)
        rd_expose(out, &losses, RD_LABELS("state", state->name), rd_loss_count(state->value));
    rd_expose(out, &failed_sets, NULL, sets->len);
}

char *rd_metrics_text(void)
{
    struct rd_exposition *out = rd_exposition_new();
    const struct rd_findings *findings = rd_findings_update();
    g_autoptr(GPtrArray) ports = rd_health_ports(NULL);

    expose_devices(out);
    expose_findings(out, findings);
    for (guint i = 0; i < ports->len; i++)
        expose_health(out, ports->pdata[i], ports);
    expose_failures(out);
    rd_region_metrics_expose(out);
    rd_workload_metrics_expose(out);
    rd_daemon_metrics_expose(out);
    return rd_exposition_finish(out);
}

struct scrape {
    void (*done)(void *data);
    void *data;
};

static int64_t shared_until; /* monotonic */

static void on_refreshed(void *data)
{
    g_autofree struct scrape *scrape = data;

    shared_until = g_get_monotonic_time() + SHARED_READING_US;
    scrape->done(scrape->data);
}

static void on_sampled(void *scrape)
{
    rd_workload_metrics_refresh(on_refreshed, scrape);
}

void rd_metrics_refresh(void (*done)(void *data), void *data)
{
    struct scrape scrape = {done, data};

    if (g_get_monotonic_time() < shared_until)
        done(data);
    else
        rd_sampler_refresh(NULL, on_sampled, g_memdup2(&scrape, sizeof(scrape)));
}

static void answer(void *data)
{
    struct rd_request *request = data;
    g_autofree char *text = rd_metrics_text();

    rd_encode(&(struct rd_encoder){.out = request->result}, metrics_record(),
              &(struct metrics){.text = text});
    rd_request_answer(request);
    rd_request_finish(request);
}

static void start(struct rd_request *request, const void *params G_GNUC_UNUSED)
{
    rd_metrics_refresh(answer, request);
}

static const struct rd_method methods[] = {
    {"daemon.metrics", "Give the metrics as Prometheus' text", .result = metrics_record,
     .start = start, RD_QUERY},
    {0},
};

RD_MODULE(metrics, .methods = methods);
