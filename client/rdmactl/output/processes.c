/* SPDX-License-Identifier: MIT */
/* The tables of rdmactl ps, and the line that names a fault's processes. */
#include "client/rdmactl/output/processes.h"

#include "client/rdmactl/base/schema.h"
#include "client/rdmactl/output/format.h"
#include "client/rdmactl/output/render.h"

char *format_workload(json_object *workload)
{
    if (!workload || member_is(workload, "type", "unit"))
        return g_strdup(member_text(workload, "name"));
    return g_strjoin(" ", member_text(workload, "type"), member_text(workload, "name"), NULL);
}

char *format_moving(json_object *process)
{
    if (!member(process, "moving") || member_number(process, "qps") == 0)
        return NULL;
    return g_strdup(member_true(process, "moving") ? "yes" : "no");
}

static void append_process(GString *text, json_object *process)
{
    const char *command = member_text(process, "command");
    g_autofree char *workload = format_workload(member(process, "workload"));
    g_autofree char *age = format_duration((member_number(process, "age_ms") + 999) / 1000);

    g_string_append_printf(text, "%s%s (pid %s", text->len ? ", " : "",
                           command ? command : "a process", member_text(process, "pid"));
    if (member(process, "user"))
        g_string_append_printf(text, ", user %s", member_text(process, "user"));
    if (workload)
        g_string_append_printf(text, ", %s", workload);
    if (member(process, "age_ms"))
        g_string_append_printf(text, ", seen %s earlier", age);
    g_string_append_c(text, ')');
}

char *format_affected_processes(json_object *fault)
{
    g_autoptr(GString) text = g_string_new(NULL);
    size_t count = member_number(fault, "process_count");
    size_t named = length_of(member(fault, "processes"));

    EACH_ITEM (process, member(fault, "processes"))
        append_process(text, process.value);
    if (count > named && named > 0)
        g_string_append_printf(text, " and %zu more", count - named);
    else if (count > named)
        g_string_append_printf(text, "%zu process%s", count, count == 1 ? "" : "es");
    return count > 0 ? g_strdup(text->str) : NULL;
}

/* "2 rts, 1 err". */
static char *format_states(json_object *process)
{
    g_autoptr(GString) text = g_string_new(NULL);

    EACH_MEMBER (state, member(process, "qp_states")) {
        if (json_object_get_int64(state.value) > 0)
            g_string_append_printf(text, "%s%s %s", text->len ? ", " : "",
                                   json_object_get_string(state.value), state.key);
    }
    return text->len ? g_strdup(text->str) : NULL;
}

static char *format_peers(json_object *process)
{
    int64_t count = member_number(process, "peer_count");
    const char *first =
        count ? json_object_get_string(json_object_array_get_idx(member(process, "peers"), 0))
              : NULL;

    return count > 1 ? g_strdup_printf("%s +%" G_GINT64_FORMAT, first, count - 1) : g_strdup(first);
}

static json_object *item_field(void)
{
    return field_item(field_member(schema_result("process.list"), "items"));
}

static void add_row(Table *table, json_object *process)
{
    json_object *field = item_field();
    char *moving = format_moving(process);
    bool has_errors = member_number(member(process, "qp_states"), "err") > 0;

    render_cell(table, field, process, "pid");
    render_cell(table, field, process, "user");
    render_cell(table, field, process, "command");
    table_cell(table, STYLE_PLAIN, format_workload(member(process, "workload")));
    render_cell(table, field, process, "device");
    render_cell(table, field, process, "qps");
    table_cell(table, has_errors ? STYLE_BAD : STYLE_PLAIN, format_states(process));
    render_cell(table, field, process, "cqs");
    render_cell(table, field, process, "mrs");
    render_cell(table, field, process, "registered_bytes");
    table_cell(table, STYLE_PLAIN, moving ? moving : g_strdup("-"));
    render_cell(table, field, process, "retransmissions");
    render_cell(table, field, process, "errors");
    table_cell(table, STYLE_PLAIN, format_peers(process));
}

void processes_print(json_object *result)
{
    static const struct {
        const char *title;
        bool is_number;
    } columns[] = {
        {"pid", true},     {"user", false},      {"command", false}, {"workload", false},
        {"device", false}, {"qps", true},        {"states", false},  {"cqs", true},
        {"mrs", true},     {"registered", true}, {"moving", false},  {"retrans", true},
        {"errors", true},  {"peers", false},
    };
    g_autoptr(Table) table = table_new();

    for (size_t i = 0; i < G_N_ELEMENTS(columns); i++)
        table_column(table, columns[i].title, columns[i].is_number);
    EACH_ITEM (process, member(result, "items"))
        add_row(table, process.value);
    if (length_of(member(result, "items")) > 0)
        table_print(table, 0);
}

static void add_text(json_object *record, const char *key, char *text)
{
    json_object_object_add(record, key, json_object_new_string(text ? text : "-"));
    g_free(text);
}

static void print_in_full(json_object *process)
{
    static const char *const figures[] = {"retransmissions", "errors", "xmit_bytes", "rcv_bytes"};
    g_autoptr(json_object) shown = json_object_new_object();

    EACH_MEMBER (entry, process)
        json_object_object_add(shown, entry.key, json_object_get(entry.value));
    add_text(shown, "workload", format_workload(member(process, "workload")));
    add_text(shown, "qp_states", format_states(process));
    add_text(shown, "moving", format_moving(process));
    for (size_t i = 0; i < G_N_ELEMENTS(figures); i++) {
        if (!member(process, figures[i]))
            add_text(shown, figures[i], NULL);
    }
    render_record(item_field(), shown, 0);
}

void processes_print_details(json_object *result)
{
    EACH_ITEM (process, member(result, "items")) {
        if (process.index > 0)
            putchar('\n');
        print_in_full(process.value);
    }
}

static void print_amounts(const char *device, const char *whose, json_object *amounts)
{
    g_autofree char *qps = format_count(member_number(amounts, "qps"), "QP");
    g_autofree char *cqs = format_count(member_number(amounts, "cqs"), "CQ");
    g_autofree char *mrs = format_count(member_number(amounts, "mrs"), "MR");
    g_autofree char *size =
        format_size(json_object_get_uint64(member(amounts, "registered_bytes")));

    if (member_number(amounts, "qps") + member_number(amounts, "cqs") +
            member_number(amounts, "mrs") ==
        0)
        return;
    term_printf(STYLE_DIM, "%s, %s: %s, %s and %s of %s.", device, whose, qps, cqs, mrs, size);
    putchar('\n');
}

static void print_total(json_object *total)
{
    const char *device = member_text(total, "device");
    int64_t count = member_number(total, "processes");
    g_autofree char *all = g_strdup_printf("in all, with %" G_GINT64_FORMAT " process%s", count,
                                           count == 1 ? "" : "es");

    print_amounts(device, all, total);
    print_amounts(device, "of those the kernel's", member(total, "kernel"));
    print_amounts(device, "of those with no known process", member(total, "unattributed"));
}

void processes_print_notes(json_object *result)
{
    bool lacks_motion = false;

    EACH_ITEM (process, member(result, "items"))
        lacks_motion |= !member(process.value, "moving");
    if (length_of(member(result, "items")) == 0)
        puts("No processes to list.");
    EACH_ITEM (total, member(result, "totals"))
        print_total(total.value);
    if (lacks_motion)
        term_wrap(0, "Whether QPs move takes two readings in a minute, and never shows for raw "
                     "packets.");
    term_print(stdout, STYLE_DIM, "QPs made through DevX, as UCX's are by default, are invisible.");
    putchar('\n');
}
