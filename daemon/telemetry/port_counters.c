/* SPDX-License-Identifier: MIT */
/* port.counters. */
#include "daemon/core/request.h"
#include "daemon/device/identity.h"
#include "daemon/device/queries.h"
#include "daemon/telemetry/sampler.h"
#include "protocol/encode.h"
#include "protocol/format.h"
#include "protocol/value.h"
#include "protocol/writer.h"

#include <inttypes.h>

#define COUNTERS_QUERY(X) \
    RD_PORT_QUERY(X) \
    X(BOOL, cached, "Answer from the last reading, without reading the port")
RD_PARAMS(counters_query, COUNTERS_QUERY);

#define COUNTERS(X) \
    X(STRING, device, "The device") \
    X(U32, port, "The port") \
    X(TIME, time, "When they were read") \
    X(COUNT, monotonic_us, "The same on a clock that is never set, for rates", .unit = "us") \
    X(U64, rcv_bytes, "Bytes received; null if not counted", .unit = "bytes", .nullable = true) \
    X(U64, xmit_bytes, "Bytes sent; null if not counted", .unit = "bytes", .nullable = true) \
    X(U64, rcv_packets, "Packets received; null if not counted", .nullable = true) \
    X(U64, xmit_packets, "Packets sent; null if not counted", .nullable = true) \
    X(RAW, counters, \
      "Each counter by its name in sysfs, as a decimal string or null; also rcv_bytes and " \
      "xmit_bytes") \
    X(LIST(STRING), errors, "The counters that tell of a faulty link or of lost packets") \
    X(RAW, unreadable, "For each counter that is null, the reason") \
    X(LIST(STRING), saturated, "The counters that are full, and have stopped") \
    X(RAW, reset, "For each counter that the daemon has seen go back, when it last did")
RD_RESULT(port_counters, COUNTERS);

struct counters_call {
    struct rd_request *request;
    struct rd_device *device;
    uint32_t port;
};

static void write_counter(GString *out, const char *name, bool has_value, uint64_t value)
{
    rd_write_key(out, name);
    if (has_value)
        rd_write_stringf(out, "%" PRIu64, value);
    else
        rd_write_raw(out, "null");
}

static char *close_object(GString *text)
{
    rd_write_close(text, '}');
    return g_string_free(text, FALSE);
}

static void describe_readings(const struct rd_sampled_port *port, struct port_counters *result)
{
    GString *counters = g_string_new("{"), *unreadable = g_string_new("{");
    GString *reset = g_string_new("{");

    result->errors.items = g_new(char *, port->sample.count);
    result->saturated.items = g_new(char *, port->sample.count);
    write_counter(counters, "rcv_bytes", result->has_rcv_bytes, result->rcv_bytes);
    write_counter(counters, "xmit_bytes", result->has_xmit_bytes, result->xmit_bytes);
    for (size_t i = 0; i < port->sample.count; i++) {
        const struct rd_reading *reading = &port->sample.readings[i];
        const struct rd_trend *trend = g_hash_table_lookup(port->trends, reading->name);

        write_counter(counters, reading->name, !reading->problem, reading->value);
        if (reading->known->is_error)
            result->errors.items[result->errors.count++] = g_strdup(reading->name);
        if (reading->is_saturated)
            result->saturated.items[result->saturated.count++] = g_strdup(reading->name);
        if (reading->problem) {
            rd_write_key(unreadable, reading->name);
            rd_write_string(unreadable, reading->problem);
        }
        if (trend && trend->last_reset) {
            rd_write_key(reset, reading->name);
            rd_write_string(reset, rd_format_time(trend->last_reset).text);
        }
    }
    result->counters = close_object(counters);
    result->unreadable = close_object(unreadable);
    result->reset = close_object(reset);
}

static void write_result(const struct counters_call *call, const struct rd_sampled_port *port)
{
    const struct rd_sample *sample = &port->sample;
    struct port_counters result = {
        .device = g_strdup(call->device->name),
        .port = call->port,
        .time = sample->time,
        .monotonic_us = sample->monotonic_time,
    };

    result.has_rcv_bytes = rd_sample_traffic(sample, RD_RCV_BYTES, &result.rcv_bytes);
    result.has_xmit_bytes = rd_sample_traffic(sample, RD_XMIT_BYTES, &result.xmit_bytes);
    result.has_rcv_packets = rd_sample_traffic(sample, RD_RCV_PACKETS, &result.rcv_packets);
    result.has_xmit_packets = rd_sample_traffic(sample, RD_XMIT_PACKETS, &result.xmit_packets);
    describe_readings(port, &result);
    rd_encode(&(struct rd_encoder){.out = call->request->result}, port_counters_record(), &result);
    rd_value_clear(port_counters_record(), &result);
}

static void answer(void *data)
{
    g_autofree struct counters_call *call = data;
    struct rd_request *request = call->request;
    const struct rd_sampled_device *sampled = rd_sampled(call->device);

    if (!sampled)
        rd_fail(&request->error, ENODEV, "%s has gone.", call->device->name);
    else if (sampled->is_stalled)
        rd_fail(&request->error, ETIMEDOUT, "The counters of %s do not answer.",
                call->device->name);
    else
        write_result(call, &sampled->ports[call->port - 1]);
    rd_device_unref(call->device);
    rd_request_answer(request);
    rd_request_finish(request);
}

static int check(const struct rd_device *device, uint32_t port, struct rd_error *error)
{
    if (rd_device_is_ignored(device))
        return rd_fail(error, ENODEV, "The settings ignore %s, so it is not read.", device->name);
    if (rd_device_has(device, &rd_kernel_verbs) && !rd_has_counters(device))
        return rd_fail(error, EOPNOTSUPP, "%s has the role %s, so its counters are not read.",
                       device->name, rd_name_of(rd_device_roles, device->info->role));
    return rd_check_port(device, port, "port", error);
}

static void start(struct rd_request *request, const void *params)
{
    const struct counters_query *query = params;
    struct rd_device *device = rd_device_find_usable(query->device, &request->error);

    if (!device || check(device, query->port, &request->error) < 0) {
        rd_request_answer(request);
        return rd_request_finish(request);
    }

    struct counters_call call = {request, rd_device_ref(device), query->port};
    const struct rd_sampled_device *sampled = rd_sampled(device);

    if (query->cached && sampled && sampled->ports[query->port - 1].sample.time)
        answer(g_memdup2(&call, sizeof(call)));
    else
        rd_sampler_refresh(device, answer, g_memdup2(&call, sizeof(call)));
}

static const struct rd_method methods[] = {
    {"port.counters", "Show a port's standard and hardware counters", counters_query_record,
     port_counters_record, .start = start, RD_QUERY},
    {0},
};

RD_MODULE(port_counters, .methods = methods);
