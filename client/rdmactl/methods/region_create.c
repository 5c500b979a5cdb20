/* SPDX-License-Identifier: MIT */
/* rdmactl region create: a progress bar on a terminal, and patience for a large region. */
#include "client/rdmactl/command.h"

#include <string.h>
#include <unistd.h>

#include "client/rdmactl/format.h"

#define BAR_WIDTH 30

static struct {
    const char *name; /* interned; NULL for a region without one */
    const char *id;   /* likewise; NULL until the bar is first drawn */
    bool is_subscribed;
} followed;

static void draw(json_object *event, bool is_redrawn)
{
    uint64_t done = json_object_get_uint64(member(event, "done_bytes"));
    uint64_t total = MAX(json_object_get_uint64(member(event, "total_bytes")), 1);
    g_autofree char *size = format_size(total);
    char bar[BAR_WIDTH + 1] = {0};

    done = MIN(done, total);
    memset(bar, '.', BAR_WIDTH);
    memset(bar, '#', done * BAR_WIDTH / total);
    /* The line is always complete, so a result or an error can follow at any moment. */
    fprintf(stderr, "%s%-11s [%s] %3d%% of %s\n", is_redrawn ? "\033[A\033[K" : "",
            member_is(event, "phase", "faulting") ? "Faulting in" : "Registering", bar,
            (int)(done * 100 / total), size);
}

/* Others may be creating regions too; this one's id is not known until its first event. */
static void on_event(struct rdmad *client G_GNUC_UNUSED, const char *method G_GNUC_UNUSED,
                     json_object *event, void *unused G_GNUC_UNUSED)
{
    bool is_redrawn = followed.id != NULL;

    if (!member_is(event, "type", "region_progress") || !member_is(event, "name", followed.name) ||
        (followed.id && !member_is(event, "object", followed.id)))
        return;
    followed.id = g_intern_string(member_text(event, "object"));
    draw(event, is_redrawn);
}

static int prepare(struct session *session, json_object *params, json_object *extras G_GNUC_UNUSED)
{
    /* Without a size it is wrong usage, which needs no daemon to tell. */
    int status = member(params, "size") ? session_connect(session) : EXIT_OK;

    if (!session->client)
        return status;
    /* The daemon has a deadline of its own, which grows with the size. */
    if (!session->has_timeout)
        rdmad_set_timeout(session->client, -1);
    if (session->json || !isatty(STDERR_FILENO) || g_strcmp0(g_getenv("TERM"), "dumb") == 0)
        return EXIT_OK;

    g_autoptr(json_object) filter = json_tokener_parse("{\"types\": [\"region_progress\"]}");

    followed.name = g_intern_string(member_text(params, "name"));
    followed.is_subscribed = true;
    rdmad_set_notify(session->client, on_event, NULL);
    return session_call(session, "event.subscribe", filter, NULL);
}

/* The last events can follow the reply, but not that to a later request. */
static void conclude(struct session *session)
{
    if (followed.is_subscribed)
        session_call(session, "event.unsubscribe", NULL, NULL);
}

const struct method_view region_create_view = {
    .method = "region.create", .prepare = prepare, .conclude = conclude};
