/* SPDX-License-Identifier: MIT */
/* rdmactl top: the throughput, errors and state of every port, over and over. */
#include <unistd.h>

#include "client/rdmactl/base/table.h"
#include "client/rdmactl/dispatch/command.h"
#include "client/rdmactl/output/format.h"

#define CLEAR_SCREEN "\033[H\033[2J"
#define SHORTEST_INTERVAL 0.01
#define MAX_INTERVAL 3600.0

static const struct {
    const char *counter, *key, *title;
    bool is_bytes;
} rates[] = {
    {"rcv_bytes", "rcv_bytes_per_second", "rx", true},
    {"xmit_bytes", "xmit_bytes_per_second", "tx", true},
    {"rcv_packets", "rcv_packets_per_second", "rx_pkt/s", false},
    {"xmit_packets", "xmit_packets_per_second", "tx_pkt/s", false},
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

/* NULL if the device has gone or does not answer, which must not hide the other ports. */
static json_object *read_counters(struct session *session, json_object *health)
{
    json_object *params = json_object_new_object();
    struct rdmad_reply *reply;

    copy_member(params, health, "device");
    copy_member(params, health, "port");
    rdmad_call(session->client, "port.counters", params, &reply);

    json_object *counters = json_object_get(rdmad_reply_result(reply));

    rdmad_reply_free(reply);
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

static int measure(struct session *session, json_object *query, json_object *last,
                   json_object *rows)
{
    g_autoptr(json_object) health = NULL;
    g_autoptr(json_object) devices = NULL;
    int status = session_call(session, "port.health", query, &health);

    if (status == EXIT_OK)
        status = session_call(session, "device.list", NULL, &devices);
    EACH_ITEM (item, status == EXIT_OK ? member(health, "items") : NULL) {
        json_object *port = find_port(member(devices, "items"), item.value);

        json_object_array_add(rows, measure_port(session, item.value, port, last));
    }
    return status;
}

static char *format_speed(json_object *value, bool is_bytes)
{
    double amount = json_object_get_double(value);

    if (!value)
        return NULL;
    return is_bytes ? format_bit_rate(amount * 8) : g_strdup_printf("%.0f", amount);
}

/* A dash and not NULL, which would let a column come and go between frames. */
static void add_cell(Table *table, enum style style, char *text)
{
    table_cell(table, style, text ? text : g_strdup("-"));
}

static void add_word(Table *table, json_object *row, const char *name)
{
    add_cell(table, style_of_word(member_text(row, name)), g_strdup(member_text(row, name)));
}

static void add_row(Table *table, json_object *row)
{
    json_object *rate = member(row, "rate_mbps");

    add_cell(table, STYLE_PLAIN, g_strdup(member_text(row, "device")));
    add_word(table, row, "port");
    add_word(table, row, "state");
    add_word(table, row, "status");
    add_cell(table, STYLE_PLAIN, rate ? format_link_rate(json_object_get_uint64(rate)) : NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(rates); i++)
        add_cell(table, STYLE_PLAIN, format_speed(member(row, rates[i].key), rates[i].is_bytes));
    add_word(table, row, "down_count");
    add_word(table, row, "errors");
    add_cell(table, STYLE_BAD, format_value(NULL, member(row, "new_errors")));
}

static void print_frame(json_object *rows)
{
    g_autoptr(Table) table = table_new();

    table_column(table, "device", false);
    table_column(table, "port", true);
    table_column(table, "state", false);
    table_column(table, "health", false);
    table_column(table, "rate", true);
    for (size_t i = 0; i < G_N_ELEMENTS(rates); i++)
        table_column(table, rates[i].title, true);
    table_column(table, "downs", true);
    table_column(table, "errors", true);
    table_column(table, "new_errors", false);
    EACH_ITEM (row, rows)
        add_row(table, row.value);
    if (length_of(rows) > 0)
        table_print(table, 0);
    else
        puts("No RDMA devices.");
}

static void show(const struct session *session, json_object *rows, bool redraws, bool is_first)
{
    if (session->json) {
        term_json_line(stdout, json_text(rows));
        return;
    }
    if (redraws || !is_first)
        fputs(redraws ? CLEAR_SCREEN : "\n", stdout);
    print_frame(rows);
}

static int run(struct session *session, json_object *options)
{
    g_autoptr(json_object) query = json_object_new_object();
    g_autoptr(json_object) last = json_object_new_object();
    json_object *given = member(options, "interval");
    double interval = given ? json_object_get_double(given) : 1;
    int64_t count = member_number(options, "count");
    bool redraws = isatty(STDOUT_FILENO) && count == 0;

    if (!(interval >= SHORTEST_INTERVAL && interval <= MAX_INTERVAL))
        return usage_error("--interval must be from %g to %g seconds.", SHORTEST_INTERVAL,
                           MAX_INTERVAL);
    if (member(options, "count") && count < 1)
        return usage_error("--count must be at least 1.");
    if (member(options, "device"))
        copy_member(query, options, "device");
    json_object_object_add(query, "cached", json_object_new_boolean(true));

    /* Frame 0 is only what the first rates are measured from. */
    for (int64_t frame = 0;; frame++) {
        g_autoptr(json_object) rows = json_object_new_array();
        int status = measure(session, query, last, rows);

        if (status == EXIT_OK && frame > 0)
            show(session, rows, redraws, frame == 1);
        if (status != EXIT_OK || (count > 0 && frame == count) || fflush(stdout) != 0)
            return status;
        g_usleep((gulong)(interval * G_USEC_PER_SEC));
    }
}

/* clang-format off */
static const char fields[] = JSON_TEXT({
    "properties": {
        "device": {"x-type": "device", "description": "Only this device's ports"},
        "interval": {"x-type": "double", "description": "Seconds between frames. Default: 1"},
        "count": {"x-type": "int", "description": "Stop after this many frames"}
    }
});
/* clang-format on */

COMMAND(top) = {
    .name = "top",
    .summary = "Watch the throughput, errors and state of every port",
    .options = fields,
    .positional = {"device"},
    .run = run,
};
