/* SPDX-License-Identifier: MIT */
/* rdmactl region list: names the devices and counts the attachers, which "get" shows in full. */
#include "client/rdmactl/base/schema.h"
#include "client/rdmactl/dispatch/command.h"
#include "client/rdmactl/output/render.h"

static const char *const plain_columns[] = {"id", "name", "owner", "size"};

static void add_devices(Table *table, json_object *devices)
{
    g_autoptr(GString) names = g_string_new(NULL);
    enum style style = STYLE_PLAIN;

    EACH_ITEM (device, devices) {
        bool is_lost = member_true(device.value, "lost");

        g_string_append_printf(names, "%s%s%s", device.index > 0 ? "," : "",
                               member_text(device.value, "device"), is_lost ? " (lost)" : "");
        if (is_lost)
            style = STYLE_BAD;
    }
    table_cell(table, style, names->len > 0 ? g_strdup(names->str) : NULL);
}

/* NULL for one that is simply writable. */
static const char *state_of(json_object *region)
{
    if (member(region, "replaced_by"))
        return "replaced";
    if (member_true(region, "published"))
        return "published";
    return member_true(region, "persist") ? NULL : "loading";
}

static int render(json_object *result, json_object *extras G_GNUC_UNUSED)
{
    json_object *field = field_item(field_member(schema_result("region.list"), "items"));
    g_autoptr(Table) table = table_new();

    if (length_of(member(result, "items")) == 0) {
        render_result("region.list", result);
        return EXIT_OK;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(plain_columns); i++)
        render_column(table, field, plain_columns[i]);
    table_column(table, "devices", false);
    table_column(table, "attachers", true);
    table_column(table, "state", false);
    EACH_ITEM (region, member(result, "items")) {
        for (size_t i = 0; i < G_N_ELEMENTS(plain_columns); i++)
            render_cell(table, field, region.value, plain_columns[i]);
        add_devices(table, member(region.value, "devices"));
        table_cell(table, STYLE_PLAIN,
                   g_strdup_printf("%zu", length_of(member(region.value, "attachers"))));
        table_cell(table, STYLE_PLAIN, g_strdup(state_of(region.value)));
    }
    table_print(table, 0);
    return EXIT_OK;
}

METHOD_VIEW(region_list) = {.method = "region.list", .render = render};
