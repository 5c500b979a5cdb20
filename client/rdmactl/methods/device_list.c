/* SPDX-License-Identifier: MIT */
/* rdmactl device list: one row for each port, since that is where the state is. */
#include "client/rdmactl/base/schema.h"
#include "client/rdmactl/dispatch/command.h"
#include "client/rdmactl/output/render.h"
#include "client/rdmactl/output/views.h"

static const struct {
    const char *name;
    bool of_port;
} columns[] = {
    {"name", false},        {"port", true},       {"state", true},  {"link_layer", true},
    {"rate_mbps", true},    {"active_mtu", true}, {"netdev", true}, {"driver", false},
    {"pci_address", false}, {"node_guid", false}, {"role", false},
};

/* The last column is the role, which says nothing on a host that has only cards. */
static size_t count_columns(json_object *devices)
{
    EACH_ITEM (device, devices) {
        if (member(device.value, "role") && !member_is(device.value, "role", "card"))
            return G_N_ELEMENTS(columns);
    }
    return G_N_ELEMENTS(columns) - 1;
}

static void print_ports(json_object *devices)
{
    json_object *device_field = field_item(field_member(schema_result("device.list"), "items"));
    json_object *fields[] = {device_field, field_item(field_member(device_field, "ports"))};
    g_autoptr(Table) table = table_new();
    size_t count = count_columns(devices);

    for (size_t i = 0; i < count; i++)
        render_column(table, fields[columns[i].of_port], columns[i].name);
    EACH_ITEM (device, devices) {
        json_object *ports = member(device.value, "ports");

        for (size_t row = 0; row < MAX(length_of(ports), 1); row++) {
            json_object *port =
                row < length_of(ports) ? json_object_array_get_idx(ports, row) : NULL;

            for (size_t i = 0; i < count; i++)
                render_cell(table, fields[columns[i].of_port],
                            columns[i].of_port ? port : device.value, columns[i].name);
        }
    }
    table_print(table, 0);
}

void view_unusable_devices(FILE *stream, json_object *listing)
{
    EACH_ITEM (device, member(listing, "unusable")) {
        g_autofree char *line =
            g_strdup_printf("%s is unusable. %s", member_text(device.value, "name"),
                            member_text(device.value, "problem"));

        term_print(stream, STYLE_BAD, line);
        fputc('\n', stream);
    }
}

static void print_closed(json_object *listing, const char *reason)
{
    EACH_ITEM (name, member(listing, reason)) {
        term_printf(STYLE_DIM, "%s is %s.", json_object_get_string(name.value), reason);
        putchar('\n');
    }
}

void view_devices(json_object *listing)
{
    if (length_of(member(listing, "items")) > 0)
        print_ports(member(listing, "items"));
    else if (length_of(member(listing, "unusable")) + length_of(member(listing, "ignored")) +
                 length_of(member(listing, "released")) ==
             0)
        puts("No RDMA devices.");
    view_unusable_devices(stdout, listing);
    print_closed(listing, "ignored");
    print_closed(listing, "released");
}

static int render(json_object *result, json_object *extras G_GNUC_UNUSED)
{
    view_devices(result);
    return EXIT_OK;
}

METHOD_VIEW(device_list) = {.method = "device.list", .render = render};
