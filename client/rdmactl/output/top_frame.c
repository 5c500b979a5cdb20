/* SPDX-License-Identifier: MIT */
/* Lays out a frame of rdmactl top: a table of the ports, and under it new errors and processes. */
#include "client/rdmactl/output/top_frame.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "client/rdmactl/base/table.h"
#include "client/rdmactl/output/format.h"
#include "client/rdmactl/output/processes.h"

enum {
    MIN_COLUMNS = 80,
    /* The most that the ports' table takes beside the device's name. */
    OTHER_COLUMNS = 67,
    /* The same for the errors' table, beside the names of the device and the counter. */
    OTHER_ERROR_COLUMNS = 20,
    /* Titles, blank lines, the notes of what was left out, and the caller's two lines. */
    OTHER_LINES = 7,
    /* What the processes' table takes beside the names of the device and the workload. */
    OTHER_PROCESS_COLUMNS = 56,
    /* Its blank line, its titles and its two notes. */
    OTHER_PROCESS_LINES = 4,
    COMMAND_COLUMNS = 12,
};

/* At most five characters, such as 999, 12.5M or 400G. */
static char *format_compact(double amount)
{
    static const char *const prefixes[] = {"", "k", "M", "G", "T", "P", "E", NULL};
    const char *const *prefix = prefixes;

    for (; amount >= 999.5 && prefix[1]; prefix++)
        amount /= 1000;
    if (prefix == prefixes)
        return g_strdup_printf("%.0f", amount);
    return g_strdup_printf("%.3g%s", amount, *prefix);
}

/* Names of one host tend to differ at their ends, so the middle goes. */
static char *shorten(const char *name, int width)
{
    long length = g_utf8_strlen(name, -1), head = (width - 1) / 2;

    if (length <= width)
        return g_strdup(name);

    g_autofree char *start = g_utf8_substring(name, 0, head);

    return g_strconcat(start, "~", g_utf8_offset_to_pointer(name, length - (width - 1 - head)),
                       NULL);
}

/* A dash and not NULL, which would let a column come and go between frames. */
static void add_cell(Table *table, enum style style, char *text)
{
    table_cell(table, style, text ? text : g_strdup("-"));
}

static void add_word(Table *table, const char *word)
{
    add_cell(table, style_of_word(word), g_strdup(word));
}

static void add_amount(Table *table, enum style style, json_object *value, double factor)
{
    add_cell(table, style, value ? format_compact(json_object_get_double(value) * factor) : NULL);
}

static void add_port(Table *table, json_object *row, int name_width)
{
    json_object *in = member(row, "rcv_packets_per_second");
    json_object *out = member(row, "xmit_packets_per_second");
    bool has_new_errors = json_object_object_length(member(row, "new_errors")) > 0;

    add_cell(table, STYLE_PLAIN, shorten(member_text(row, "device"), name_width));
    add_word(table, member_text(row, "port"));
    add_word(table, member_is(row, "state", "active_defer") ? "active" : member_text(row, "state"));
    add_word(table, member_text(row, "status"));
    add_amount(table, STYLE_PLAIN, member(row, "rate_mbps"), 1e6);
    add_amount(table, STYLE_PLAIN, member(row, "rcv_bytes_per_second"), 8);
    add_amount(table, STYLE_PLAIN, member(row, "xmit_bytes_per_second"), 8);
    add_cell(table, STYLE_PLAIN,
             in && out ? format_compact(json_object_get_double(in) + json_object_get_double(out))
                       : NULL);
    add_amount(table, STYLE_PLAIN, member(row, "down_count"), 1);
    add_amount(table, has_new_errors ? STYLE_BAD : STYLE_PLAIN, member(row, "errors"), 1);
}

static void print_omitted(size_t total, size_t shown)
{
    if (total > shown)
        printf("%zu more do not fit.\n", total - shown);
}

static void print_ports(json_object *rows, int name_width, size_t max_rows)
{
    static const char *const amounts[] = {"rate", "rx", "tx", "pkt/s", "downs", "errors"};
    g_autoptr(Table) table = table_new();

    table_column(table, "device", false);
    table_column(table, "port", true);
    table_column(table, "state", false);
    table_column(table, "health", false);
    for (size_t i = 0; i < G_N_ELEMENTS(amounts); i++)
        table_column(table, amounts[i], true);
    EACH_ITEM (row, rows) {
        if (row.index < max_rows)
            add_port(table, row.value, name_width);
    }
    table_print(table, 0);
    print_omitted(length_of(rows), max_rows);
}

/* Returns how many it has printed. */
static size_t print_new_errors(json_object *rows, int name_width, int counter_width,
                               size_t max_rows)
{
    g_autoptr(Table) table = table_new();
    size_t count = 0;

    table_column(table, "device", false);
    table_column(table, "port", true);
    table_column(table, "counter", false);
    table_column(table, "new_errors", true);
    EACH_ITEM (row, rows) {
        EACH_MEMBER (error, member(row.value, "new_errors")) {
            if (count++ >= max_rows)
                continue;
            add_cell(table, STYLE_PLAIN, shorten(member_text(row.value, "device"), name_width));
            add_word(table, member_text(row.value, "port"));
            add_cell(table, STYLE_PLAIN, shorten(error.key, counter_width));
            add_amount(table, STYLE_BAD, error.value, 1);
        }
    }
    if (count == 0)
        return 0;
    putchar('\n');
    table_print(table, 0);
    print_omitted(count, max_rows);
    return MIN(count, max_rows);
}

/* Those that move come first, and then those with the most QPs. */
static int busiest_first(const void *first, const void *second)
{
    json_object *a = *(json_object *const *)first, *b = *(json_object *const *)second;

    if (member_true(a, "moving") != member_true(b, "moving"))
        return member_true(a, "moving") ? -1 : 1;
    return (int)(member_number(b, "qps") - member_number(a, "qps"));
}

/* The rows of a device's ports all have the same processes. */
static GPtrArray *processes_of(json_object *rows)
{
    GPtrArray *processes = g_ptr_array_new();
    const char *device = NULL;

    EACH_ITEM (row, rows) {
        if (device && member_is(row.value, "device", device))
            continue;
        device = member_text(row.value, "device");
        EACH_ITEM (process, member(row.value, "processes"))
            g_ptr_array_add(processes, process.value);
    }
    g_ptr_array_sort(processes, busiest_first);
    return processes;
}

static void add_process(Table *table, json_object *process, int width)
{
    g_autofree char *workload = format_workload(member(process, "workload"));
    const char *command = member_text(process, "command");
    char *device = shorten(member_text(process, "device"), width / 3);

    add_word(table, member_text(process, "pid"));
    add_cell(table, STYLE_PLAIN, command ? shorten(command, COMMAND_COLUMNS) : NULL);
    add_cell(table, STYLE_PLAIN, workload ? shorten(workload, width - width / 3) : NULL);
    add_cell(table, STYLE_PLAIN, device);
    add_amount(table, member_number(member(process, "qp_states"), "err") ? STYLE_BAD : STYLE_PLAIN,
               member(process, "qps"), 1);
    add_cell(table, STYLE_PLAIN, format_moving(process));
    add_amount(table, STYLE_PLAIN, member(process, "rcv_bytes_per_second"), 8);
    add_amount(table, STYLE_PLAIN, member(process, "xmit_bytes_per_second"), 8);
}

static void print_processes(json_object *rows, int width, size_t lines)
{
    static const char *const texts[] = {"command", "workload", "device"};
    g_autoptr(GPtrArray) processes = processes_of(rows);
    g_autoptr(Table) table = table_new();
    bool lacks_bytes = false;

    if (processes->len == 0 || lines <= OTHER_PROCESS_LINES)
        return;
    table_column(table, "pid", true);
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        table_column(table, texts[i], false);
    table_column(table, "qps", true);
    table_column(table, "moving", false);
    table_column(table, "rx", true);
    table_column(table, "tx", true);
    for (guint i = 0; i < MIN(processes->len, lines - OTHER_PROCESS_LINES); i++) {
        add_process(table, processes->pdata[i], width);
        lacks_bytes |= !member(processes->pdata[i], "xmit_bytes");
    }
    putchar('\n');
    table_print(table, 0);
    print_omitted(processes->len, lines - OTHER_PROCESS_LINES);
    if (lacks_bytes)
        puts("A process has no RX or TX unless its driver counts the bytes of its QPs.");
}

void top_frame_print(json_object *rows, bool fits_height)
{
    struct winsize size = {0};

    if (length_of(rows) == 0) {
        puts("No RDMA devices.");
        return;
    }
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);

    int columns = MAX(size.ws_col, MIN_COLUMNS);
    int name_width = columns - OTHER_COLUMNS;
    size_t lines =
        fits_height && size.ws_row > OTHER_LINES ? (size_t)size.ws_row - OTHER_LINES : SIZE_MAX;

    print_ports(rows, name_width, lines);
    lines -= MIN(lines, length_of(rows));
    lines -= print_new_errors(rows, name_width, OTHER_COLUMNS - OTHER_ERROR_COLUMNS, lines);
    print_processes(rows, columns - OTHER_PROCESS_COLUMNS, lines);
}
