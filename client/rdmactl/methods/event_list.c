/* SPDX-License-Identifier: MIT */
/* Events as log lines, which can be printed one by one and still line up. */
#include "client/rdmactl/dispatch/command.h"
#include "client/rdmactl/output/format.h"
#include "client/rdmactl/output/processes.h"
#include "client/rdmactl/output/views.h"

void view_event(json_object *event)
{
    const char *type = member_text(event, "type");
    g_autofree char *time = format_time(member_text(event, "time"));
    /* That of a QP's error names its process in the message. */
    g_autofree char *processes = member(event, "qp_nums") ? NULL : format_affected_processes(event);

    term_printf(STYLE_DIM, "%-23s %5s  ", time,
                member(event, "seq") ? member_text(event, "seq") : "-");
    term_printf(style_of_word(type), "%-18s ", type);
    term_print(stdout, STYLE_PLAIN, member_text(event, "message"));
    if (processes)
        term_printf(STYLE_PLAIN, " It hit %s.", processes);
    putchar('\n');
}

static int render(json_object *result, json_object *extras G_GNUC_UNUSED)
{
    EACH_ITEM (event, member(result, "items"))
        view_event(event.value);
    if (length_of(member(result, "items")) == 0)
        puts("No events.");
    return EXIT_OK;
}

METHOD_VIEW(event_list) = {.method = "event.list", .render = render};
