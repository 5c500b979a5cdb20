/* SPDX-License-Identifier: MIT */
/* rdmactl top: the throughput, errors and state of every port, over and over. */
#include <unistd.h>

#include "client/rdmactl/base/quit_key.h"
#include "client/rdmactl/dispatch/command.h"
#include "client/rdmactl/output/top_frame.h"

#define CLEAR_SCREEN "\033[H\033[2J"
#define MIN_INTERVAL 0.01
#define MAX_INTERVAL 3600.0

static const struct {
    const char *counter, *key;
} rates[] = {
    {"rcv_bytes", "rcv_bytes_per_second"},
    {"xmit_bytes", "xmit_bytes_per_second"},
    {"rcv_packets", "rcv_packets_per_second"},
    {"xmit_packets", "xmit_packets_per_second"},
};

struct top {
    struct session *session;
    json_object *query;          /* for port.health */
    json_object *last;           /* each port's previous counters, by DEVICE/PORT */
    json_object *last_processes; /* the same for each process, by DEVICE/PID */
    int64_t count;               /* of frames; 0 for no end */
    bool redraws, has_quit_key;
};

/* False if either is missing, or the counter was reset between them. */
static bool rise_of(json_object *before, json_object *now, const char *name, uint64_t *rise)
{
    uint64_t from = json_object_get_uint64(member(before, name));
    uint64_t to = json_object_get_uint64(member(now, name));

    *rise = to - from;
    return member(before, name) && member(now, name) && to >= from;
}

static void add_rates(json_object *row, json_object *before, json_object *now)
{
    uint64_t microseconds, rise;
    bool has_span = rise_of(before, now, "monotonic_us", &microseconds) && microseconds > 0;

    for (size_t i = 0; i < G_N_ELEMENTS(rates); i++) {
        json_object *rate = NULL;

        if (has_span && rise_of(before, now, rates[i].counter, &rise))
            rate = json_object_new_double((double)rise * G_USEC_PER_SEC / (double)microseconds);
        json_object_object_add(row, rates[i].key, rate);
    }
    json_object_object_add(row, "interval_us",
                           has_span ? json_object_new_uint64(microseconds) : NULL);
}

static void add_errors(json_object *row, json_object *before, json_object *now)
{
    json_object *rising = json_object_new_object();
    uint64_t total = 0, rise;

    EACH_ITEM (error, member(now, "errors")) {
        const char *name = json_object_get_string(error.value);

        total += member_number(member(now, "counters"), name);
        if (rise_of(member(before, "counters"), member(now, "counters"), name, &rise) && rise > 0)
            json_object_object_add(rising, name, json_object_new_uint64(rise));
    }
    json_object_object_add(row, "errors", now ? json_object_new_uint64(total) : NULL);
    json_object_object_add(row, "new_errors", rising);
}

/* Like session_call(), but silent. Takes over `params`. A refusal gives NULL, and EXIT_REFUSED. */
static int try_call(struct session *session, const char *method, json_object *params,
                    json_object **result)
{
    struct rdmad_reply *reply;
    int r = rdmad_call(session->client, method, params, &reply);
    int status = r == 0 ? EXIT_OK : reply ? EXIT_REFUSED : EXIT_UNREACHABLE;

    *result = json_object_get(rdmad_reply_result(reply));
    rdmad_reply_free(reply);
    return status;
}

/* NULL if the device has gone or does not answer, which must not hide the other ports. */
static json_object *read_counters(struct session *session, json_object *health)
{
    json_object *params = json_object_new_object(), *counters;

    copy_member(params, health, "device");
    copy_member(params, health, "port");
    json_object_object_add(params, "cached", json_object_new_boolean(true));
    try_call(session, "port.counters", params, &counters);
    return counters;
}

static json_object *find_port(json_object *devices, json_object *health)
{
    EACH_ITEM (device, devices) {
        EACH_ITEM (port, member(device.value, "ports")) {
            if (member_is(device.value, "name", member_text(health, "device")) &&
                member_is(port.value, "port", member_text(health, "port")))
                return port.value;
        }
    }
    return NULL;
}

/* `last` has each port's previous counters, and gets the new ones. */
static json_object *measure_port(struct session *session, json_object *health, json_object *port,
                                 json_object *last)
{
    static const char *const kept[] = {"device", "port", "status", "rate_mbps", "down_count"};
    g_autofree char *key =
        g_strconcat(member_text(health, "device"), "/", member_text(health, "port"), NULL);
    json_object *now = port ? read_counters(session, health) : NULL;
    json_object *row = json_object_new_object();

    for (size_t i = 0; i < G_N_ELEMENTS(kept); i++)
        copy_member(row, health, kept[i]);
    copy_member(row, port, "state");
    add_rates(row, member(last, key), now);
    add_errors(row, member(last, key), now);
    json_object_object_add(last, key, now);
    return row;
}

/* Adds the rates to an item of process.list, and its reading to `readings`. */
static void measure_process(const struct top *top, json_object *process, json_object *totals,
                            json_object *readings)
{
    g_autofree char *key =
        g_strconcat(member_text(process, "device"), "/", member_text(process, "pid"), NULL);

    EACH_ITEM (total, totals) {
        if (member_is(total.value, "device", member_text(process, "device")))
            copy_member(process, total.value, "monotonic_us");
    }
    add_rates(process, member(top->last_processes, key), process);
    json_object_object_add(readings, key, json_object_get(process));
}

/* Each row gets the processes of its device. A failure here must not hide the ports. */
static void add_processes(struct top *top, json_object *rows)
{
    json_object *params = json_object_new_object(), *readings = json_object_new_object();
    g_autoptr(json_object) list = NULL;

    if (member(top->query, "device"))
        copy_member(params, top->query, "device");
    try_call(top->session, "process.list", params, &list);
    EACH_ITEM (process, member(list, "items"))
        measure_process(top, process.value, member(list, "totals"), readings);
    json_object_put(top->last_processes);
    top->last_processes = readings;
    EACH_ITEM (row, rows) {
        json_object *processes = json_object_new_array();

        EACH_ITEM (process, member(list, "items")) {
            if (member_is(process.value, "device", member_text(row.value, "device")))
                json_object_array_add(processes, json_object_get(process.value));
        }
        json_object_object_add(row.value, "processes", processes);
    }
}

/* port.health reads each device once, and the calls for its ports' counters share that reading. */
static int measure(const struct top *top, json_object *rows)
{
    g_autoptr(json_object) health = NULL;
    g_autoptr(json_object) devices = NULL;
    int status = try_call(top->session, "port.health", json_object_get(top->query), &health);

    if (status == EXIT_OK)
        status = try_call(top->session, "device.list", NULL, &devices);
    EACH_ITEM (item, status == EXIT_OK ? member(health, "items") : NULL) {
        json_object *port = find_port(member(devices, "items"), item.value);

        json_object_array_add(rows, measure_port(top->session, item.value, port, top->last));
    }
    return status;
}

/* A daemon that is stopping refuses calls before it closes the connection, so both get a retry. */
static int measure_across_restarts(const struct top *top, json_object *rows)
{
    struct session *session = top->session;
    int status = measure(top, rows);

    while (status != EXIT_OK) {
        hint("Lost rdmad; waiting for it to come back.");
        if (!session_reconnect(session, top->count > 0 ? session->timeout_ms : -1))
            return fail(EXIT_UNREACHABLE, "rdmad did not come back within %g s.",
                        session->timeout_ms / 1000.0);
        status = measure(top, rows);
        /* A new connection is refused too, so ask once more to have the reason shown. */
        if (status == EXIT_REFUSED &&
            session_call(session, "port.health", top->query, NULL) == EXIT_REFUSED)
            return EXIT_REFUSED;
    }
    return EXIT_OK;
}

static void show(const struct top *top, json_object *rows, bool is_first)
{
    if (top->session->json) {
        term_json_line(stdout, json_text(rows));
        return;
    }
    if (top->redraws || !is_first)
        fputs(top->redraws ? CLEAR_SCREEN : "\n", stdout);
    top_frame_print(rows, top->redraws);
    if (top->redraws) {
        term_printf(STYLE_DIM, "RATE, RX and TX are in bit/s.%s",
                    top->has_quit_key ? " Press q to quit." : "");
        putchar('\n');
    }
}

static int watch(struct top *top, double interval)
{
    /* This call explains a wrong device or a missing daemon, and lets ssh ask for a password. */
    int status = session_call(top->session, "port.health", top->query, NULL);

    top->has_quit_key = status == EXIT_OK && quit_key_enable();

    /* Frame 0 is only what the first rates are measured from. */
    for (int64_t frame = 0; status == EXIT_OK; frame++) {
        g_autoptr(json_object) rows = json_object_new_array();

        status = measure_across_restarts(top, rows);
        if (status == EXIT_OK)
            add_processes(top, rows);
        if (status == EXIT_OK && frame > 0)
            show(top, rows, frame == 1);
        if (status != EXIT_OK || (top->count > 0 && frame == top->count) || fflush(stdout) != 0)
            break;
        g_usleep((gulong)(interval * G_USEC_PER_SEC));
    }
    json_object_put(top->last_processes);
    return status;
}

static int run(struct session *session, json_object *options)
{
    g_autoptr(json_object) query = json_object_new_object();
    g_autoptr(json_object) last = json_object_new_object();
    json_object *given = member(options, "interval");
    double interval = given ? json_object_get_double(given) : 1;
    int64_t count = member_number(options, "count");
    struct top top = {session, query, last, .count = count,
                      .redraws = isatty(STDOUT_FILENO) && count == 0};

    if (!(interval >= MIN_INTERVAL && interval <= MAX_INTERVAL))
        return usage_error("--interval must be from %g to %g seconds.", MIN_INTERVAL, MAX_INTERVAL);
    if (member(options, "count") && count < 1)
        return usage_error("--count must be at least 1.");
    if (member(options, "device"))
        copy_member(query, options, "device");
    if (member(options, "port"))
        copy_member(query, options, "port");
    return watch(&top, interval);
}

#define OPTIONS(X) \
    X(DEVICE, device, "Only this device's ports") \
    X(INT, port, "Only this port") \
    X(DOUBLE, interval, "Seconds between frames. Default: 1") \
    X(INT, count, "Stop after this many frames")
RD_PARAMS(top_options, OPTIONS);

COMMAND(top) = {
    .name = "top",
    .summary = "Watch the throughput, errors and processes of every port",
    .params = top_options_record,
    .positional = {"device"},
    .run = run,
};
