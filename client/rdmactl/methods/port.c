/* SPDX-License-Identifier: MIT */
/* rdmactl port counters and port health. */
#include "client/rdmactl/base/schema.h"
#include "client/rdmactl/dispatch/command.h"
#include "client/rdmactl/output/format.h"
#include "client/rdmactl/output/processes.h"
#include "client/rdmactl/output/render.h"

static void add_note(Table *table, json_object *result, const char *name)
{
    const char *problem = member_text(member(result, "unreadable"), name);
    const char *reset = member_text(member(result, "reset"), name);
    g_autofree char *time = reset ? format_time(reset) : NULL;

    if (has_item(member(result, "saturated"), name))
        table_cell(table, STYLE_WARNING, g_strdup("It is full, and has stopped."));
    else if (problem || !time)
        table_cell(table, STYLE_DIM, g_strdup(problem));
    else
        table_cell(table, STYLE_DIM, g_strdup_printf("It was reset by %s.", time));
}

static int render_counters(json_object *result, json_object *extras G_GNUC_UNUSED)
{
    g_autoptr(Table) table = table_new();

    table_column(table, "counter", false);
    table_column(table, "value", true);
    table_column(table, "note", false);
    EACH_MEMBER (counter, member(result, "counters")) {
        bool is_fault = has_item(member(result, "errors"), counter.key) &&
                        json_object_get_uint64(counter.value) > 0;

        table_cell(table, STYLE_PLAIN, g_strdup(counter.key));
        table_cell(table, is_fault ? STYLE_WARNING : STYLE_PLAIN,
                   g_strdup(json_object_get_string(counter.value)));
        add_note(table, result, counter.key);
    }
    table_print(table, 0);
    return EXIT_OK;
}

static void print_list(json_object *field, json_object *port, const char *name, const char *title)
{
    if (length_of(member(port, name)) == 0)
        return;
    putchar('\n');
    term_printf(STYLE_BOLD, "%s of %s port %s", title, member_text(port, "device"),
                member_text(port, "port"));
    putchar('\n');
    render_table(field_item(field_member(field, name)), member(port, name), 2);
}

static void print_findings(json_object *findings)
{
    if (length_of(findings) == 0)
        return;
    putchar('\n');
    term_printf(STYLE_BOLD, "Findings");
    putchar('\n');
    render_table(field_item(field_member(schema_result("port.health"), "findings")), findings, 2);
}

static void print_processes(json_object *port)
{
    EACH_ITEM (down, member(port, "downs")) {
        g_autofree char *time = format_time(member_text(down.value, "time"));
        g_autofree char *processes = format_affected_processes(down.value);

        if (!processes)
            continue;
        term_printf(STYLE_PLAIN, "  The down at %s hit %s.", time, processes);
        putchar('\n');
    }
}

static int render_health(json_object *result, json_object *extras G_GNUC_UNUSED)
{
    json_object *field = field_item(field_member(schema_result("port.health"), "items"));
    json_object *ports = member(result, "items");

    if (length_of(ports) == 0)
        puts("No ports.");
    else
        render_table(field, ports, 0);
    print_findings(member(result, "findings"));
    EACH_ITEM (port, ports) {
        print_list(field, port.value, "downs", "Downs");
        print_processes(port.value);
        print_list(field, port.value, "rising_errors", "Rising errors");
    }
    return EXIT_OK;
}

METHOD_VIEW(port_counters) = {.method = "port.counters", .render = render_counters};
METHOD_VIEW(port_health) = {.method = "port.health", .render = render_health};
