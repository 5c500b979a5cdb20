/* SPDX-License-Identifier: MIT */
/* rdmactl events: the event log, and with -f what follows, across restarts of the daemon. */
#include <errno.h>
#include <string.h>

#include "client/rdmactl/dispatch/command.h"
#include "client/rdmactl/output/views.h"

enum {
    BACKLOG = 10,
};

static void print_event(const struct session *session, json_object *event)
{
    if (session->json)
        term_json_line(stdout, json_text(event));
    else
        view_event(event);
}

static void on_notification(struct rdmad *client G_GNUC_UNUSED, const char *method,
                            json_object *params, void *session)
{
    if (strcmp(method, "event") == 0)
        print_event(session, params);
}

static void reconnect(struct session *session)
{
    hint("Lost rdmad; waiting for it to come back.");
    session_reconnect(session);
    hint("Reconnected.");
}

/* Prints the last of the logged events, and raises *newest to the last one's number. */
static int print_log(struct session *session, json_object *filter, size_t lines, int64_t *newest)
{
    g_autoptr(json_object) log = NULL;
    int status = session_list(session, "event.list", filter, &log);
    json_object *events = member(log, "items");

    EACH_ITEM (event, events) {
        int64_t seq = member_number(event.value, "seq");

        if (length_of(events) - event.index <= lines)
            print_event(session, event.value);
        *newest = MAX(*newest, seq);
    }
    return status;
}

/* Only a subscription tells the newest number, which a filtered log need not reach. */
static int find_newest(struct session *session, int64_t *newest)
{
    g_autoptr(json_object) result = NULL;
    int status = session_call(session, "event.subscribe", NULL, &result);

    *newest = member_number(result, "seq");
    return status == EXIT_OK ? session_call(session, "event.unsubscribe", NULL, NULL) : status;
}

static int follow(struct session *session, json_object *filter, size_t lines)
{
    int64_t newest;
    int status = find_newest(session, &newest);

    if (status == EXIT_OK)
        status = print_log(session, filter, lines, &newest);
    if (status != EXIT_OK)
        return status;
    json_object_object_add(filter, "since", json_object_new_int64(newest));

    rdmad_set_notify(session->client, on_notification, session);
    status = session_call(session, "event.subscribe", filter, NULL);

    /* Ends by a signal, or when the output fails, which main() reports. */
    while (status == EXIT_OK && fflush(stdout) == 0 && !ferror(stdout)) {
        int r = rdmad_wait(session->client, -1);

        if (r < 0 && r != -EINTR)
            reconnect(session);
    }
    return status;
}

static int run(struct session *session, json_object *filter)
{
    bool following = member_true(filter, "follow");
    size_t lines = following && !member(filter, "since") ? BACKLOG : SIZE_MAX;
    int64_t newest = -1;

    if (member_number(filter, "lines") < 0)
        return usage_error("--lines cannot be negative.");
    if (member(filter, "lines"))
        lines = json_object_get_uint64(member(filter, "lines"));
    json_object_object_del(filter, "follow");
    json_object_object_del(filter, "lines");
    if (following)
        return follow(session, filter, lines);

    int status = print_log(session, filter, lines, &newest);

    if (status == EXIT_OK && newest < 0 && !session->json)
        puts("No events.");
    return status;
}

/* clang-format off */
static const char fields[] = JSON_TEXT({
    "properties": {
        "device": {"x-type": "device", "description": "Only this device's events"},
        "follow": {"x-type": "bool", "x-short": "-f",
                   "description": "Keep printing events as they happen"},
        "types": {"x-type": "list", "items": {"x-type": "string", "x-complete": "event"},
                  "description": "Only these types, such as port_err,port_active"},
        "since": {"x-type": "int", "description": "Only events after this sequence number"},
        "lines": {"x-type": "int",
                  "description": "How many past events to show. Default: all, or 10 with -f"}
    }
});
/* clang-format on */

COMMAND(events) = {
    .name = "events",
    .summary = "Show what has happened to devices, ports and objects",
    .options = fields,
    .positional = {"device"},
    .run = run,
};
