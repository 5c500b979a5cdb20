/* SPDX-License-Identifier: MIT */
/* rdmactl config: plans as apply shows them, and a list that leaves room for its errors. */
#include "client/rdmactl/base/table.h"
#include "client/rdmactl/dispatch/command.h"
#include "client/rdmactl/output/format.h"
#include "client/rdmactl/output/views.h"

static int render_plan(json_object *result, json_object *extras G_GNUC_UNUSED)
{
    view_set_plan(result);
    return EXIT_OK;
}

static enum style style_of_state(json_object *set)
{
    if (member_is(set, "state", "applied"))
        return STYLE_GOOD;
    return member_is(set, "state", "failed") ? STYLE_BAD : STYLE_WARNING;
}

static void add_row(Table *table, json_object *set)
{
    size_t count = length_of(member(set, "objects")), missing = length_of(member(set, "missing"));

    table_cell(table, STYLE_PLAIN, g_strdup(member_text(set, "name")));
    table_cell(table, style_of_state(set), g_strdup(member_text(set, "state")));
    table_cell(table, missing > 0 ? STYLE_WARNING : STYLE_PLAIN,
               g_strdup_printf("%zu/%zu", count - missing, count));
    table_cell(table, STYLE_PLAIN, format_value(NULL, member(set, "waiting_for")));
    table_cell(table, STYLE_PLAIN, g_strdup(member_text(set, "file")));
}

static int render_list(json_object *result, json_object *extras G_GNUC_UNUSED)
{
    static const char *const titles[] = {"name", "state", "objects", "waiting for", "file"};
    g_autoptr(Table) table = table_new();
    json_object *sets = member(result, "items");

    if (length_of(sets) == 0) {
        puts("No set is declared.");
        return EXIT_OK;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(titles); i++)
        table_column(table, titles[i], false);
    EACH_ITEM (set, sets)
        add_row(table, set.value);
    table_print(table, 0);
    EACH_ITEM (set, sets) {
        if (!member(set.value, "error"))
            continue;
        putchar('\n');
        term_printf(STYLE_BAD, "%s: ", member_text(set.value, "name"));
        term_print(stdout, STYLE_PLAIN, member_text(set.value, "error"));
        putchar('\n');
    }
    return EXIT_OK;
}

METHOD_VIEW(config_apply) = {.method = "config.apply", .render = render_plan};
METHOD_VIEW(config_remove) = {.method = "config.remove", .render = render_plan};
METHOD_VIEW(config_list) = {.method = "config.list", .render = render_list};
