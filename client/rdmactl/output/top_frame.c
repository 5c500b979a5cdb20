/* SPDX-License-Identifier: MIT */
/* Lays out a frame of rdmactl top: a table of the ports, and under it their new errors. */
#include "client/rdmactl/output/top_frame.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "client/rdmactl/base/table.h"
#include "client/rdmactl/output/format.h"

enum {
    MIN_COLUMNS = 80,
    /* The most that the ports' table takes beside the device's name. */
    OTHER_COLUMNS = 67,
    /* The same for the errors' table, beside the names of the device and the counter. */
    OTHER_ERROR_COLUMNS = 20,
    /* Titles, blank lines, the notes of what was left out, and the caller's two lines. */
    OTHER_LINES = 7,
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

static void print_new_errors(json_object *rows, int name_width, int counter_width, size_t max_rows)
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
        return;
    putchar('\n');
    table_print(table, 0);
    print_omitted(count, max_rows);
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
    print_new_errors(rows, name_width, OTHER_COLUMNS - OTHER_ERROR_COLUMNS,
                     lines - MIN(lines, length_of(rows)));
}
