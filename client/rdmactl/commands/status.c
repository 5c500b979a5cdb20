/* SPDX-License-Identifier: MIT */
/* rdmactl status: the daemon, its devices, and what each user holds against the limits. */
#include "client/rdmactl/command.h"
#include "client/rdmactl/format.h"
#include "client/rdmactl/render.h"
#include "client/rdmactl/schema.h"
#include "client/rdmactl/views.h"

static void print_line(const char *label, char *owned_text)
{
    term_printf(STYLE_PLAIN, "%10s: %s", label, owned_text);
    putchar('\n');
    g_free(owned_text);
}

static void print_daemon(const struct session *session, json_object *status)
{
    g_autofree char *uptime =
        format_duration(json_object_get_uint64(member(status, "uptime_seconds")));
    g_autofree char *devices =
        format_count(json_object_get_uint64(member(status, "devices")), "device");
    g_autofree char *objects =
        format_count(json_object_get_uint64(member(status, "objects")), "object");
    g_autofree char *connections =
        format_count(json_object_get_uint64(member(status, "connections")), "connection");

    term_printf(STYLE_BOLD, "rdmad %s", member_text(status, "version"));
    term_print(stdout, STYLE_GOOD, " running");
    term_printf(STYLE_PLAIN, " for %s, pid %s", uptime, member_text(status, "pid"));
    putchar('\n');
    if (session->host)
        print_line("Host", g_strdup(session->host));
    /* Another host has a default of its own. */
    if (!session->host || session->has_socket)
        print_line("Socket", g_strdup(session->socket));
    print_line("You", g_strdup_printf("%s (%s)", member_text(status, "user"),
                                      member_text(status, "role")));
    print_line("Serving", g_strdup_printf("%s, %s, %s", devices, objects, connections));
}

/* A limit is named after what it bounds. */
static void print_usage(json_object *status)
{
    json_object *schema = schema_result("daemon.status");
    json_object *row = field_item(field_member(schema, "usage"));
    g_autoptr(Table) table = table_new();

    EACH_MEMBER (column, field_members(row)) {
        if (member(column.value, "x-column"))
            render_column(table, row, column.key);
    }
    EACH_ITEM (user, member(status, "usage")) {
        bool is_exempt = member_true(user.value, "exempt");

        EACH_MEMBER (column, field_members(row)) {
            if (!member(column.value, "x-column"))
                continue;

            json_object *limit = is_exempt ? NULL : member(member(status, "limits"), column.key);
            json_object *amount = member(user.value, column.key);
            g_autofree char *used = format_value(column.value, amount);
            g_autofree char *most = format_value(column.value, limit);
            bool full = limit && json_object_get_uint64(amount) >= json_object_get_uint64(limit);

            table_cell(table, full ? STYLE_WARNING : STYLE_PLAIN,
                       most ? g_strdup_printf("%s / %s", used, most) : g_strdup(used));
        }
    }
    putchar('\n');
    table_print(table, 0);
}

static int run(struct session *session, json_object *options G_GNUC_UNUSED)
{
    g_autoptr(json_object) daemon = NULL;
    g_autoptr(json_object) devices = NULL;
    int status = session_call(session, "daemon.status", NULL, &daemon);

    if (status == EXIT_OK && session->json) {
        render_json(daemon);
        return EXIT_OK;
    }
    if (status == EXIT_OK)
        status = session_list(session, "device.list", NULL, &devices);
    if (status != EXIT_OK)
        return status;
    print_daemon(session, daemon);
    putchar('\n');
    view_devices(devices);
    if (length_of(member(daemon, "usage")) > 0)
        print_usage(daemon);
    return EXIT_OK;
}

const struct command status_command = {
    .name = "status",
    .summary = "Show the daemon, its devices and their use",
    .run = run,
};
