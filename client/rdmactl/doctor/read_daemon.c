/* SPDX-License-Identifier: MIT */
/* What the daemon knows of the ports' past, and of what it should hold. */
#include "client/rdmactl/base/jsonutil.h"
#include "client/rdmactl/doctor/readers.h"
#include "client/rdmad.h"

#define MAX_NAMED 5

static void note_port(json_object *item, struct port_history *history)
{
    *history = (struct port_history){
        .device = g_strdup(member_text(item, "device")),
        .port = member_number(item, "port"),
        .is_missing = member_is(item, "status", "missing"),
        .was_seen = member(item, "since") != NULL,
        .expected_up = member_true(item, "expected_up"),
        .flapping = member_true(item, "flapping"),
        .recent_downs = member_number(item, "recent_downs"),
        .degraded = member_true(item, "degraded"),
        .rate_mbps = member_number(item, "rate_mbps"),
        .lanes = member_number(item, "lanes"),
        .best_rate_mbps = member_number(item, "best_rate_mbps"),
        .best_lanes = member_number(item, "best_lanes"),
    };
    EACH_ITEM (rise, member(item, "rising_errors"))
        *RD_LIST_APPEND(history->rises) = (struct counter_rise){
            .counter = g_strdup(member_text(rise.value, "counter")),
            .rise = json_object_get_uint64(member(rise.value, "rise")),
        };
}

static void note_trouble(json_object *count, json_object *items, const char *state,
                         struct trouble *trouble)
{
    trouble->count = json_object_get_uint64(count);
    EACH_ITEM (item, items) {
        const char *name = member_text(item.value, member(item.value, "name") ? "name" : "id");

        if (name && trouble->names.count < MAX_NAMED &&
            (!state || member_is(item.value, "state", state)))
            *RD_LIST_APPEND(trouble->names) = g_strdup(name);
    }
}

static void note_status(json_object *status, struct daemon_facts *daemon)
{
    json_object *losses = member(status, "losses");

    note_trouble(member(status, "held_objects"), losses, "held", &daemon->held);
    note_trouble(member(status, "gone_objects"), losses, "gone", &daemon->gone);
    note_trouble(member(status, "ended_objects"), losses, "ended", &daemon->ended);
    note_trouble(member(status, "failed_sets"), member(status, "set_errors"), NULL,
                 &daemon->failed_sets);
}

/* From the daemon's last poll, since a fresh one would wait for any stalled device. */
void read_daemon(const char *socket, struct daemon_facts *daemon)
{
    struct rdmad_reply *reply = NULL;
    struct rdmad *client;
    int r = rdmad_connect(socket, &client);

    if (r == 0) {
        rdmad_set_timeout(client, -1);
        r = rdmad_call(client, "port.health", json_tokener_parse("{\"cached\": true}"), &reply);
    }
    if (r == 0) {
        daemon->window_seconds = member_number(rdmad_reply_result(reply), "flap_window_seconds");
        EACH_ITEM (item, member(rdmad_reply_result(reply), "items"))
            note_port(item.value, RD_LIST_APPEND(daemon->ports));
        g_clear_pointer(&reply, rdmad_reply_free);
        r = rdmad_call(client, "daemon.status", NULL, &reply);
    }
    if (r == 0)
        note_status(rdmad_reply_result(reply), daemon);
    else
        daemon->problem = g_strdup_printf("%s (%s)", socket, rdmad_strerror(r, reply));
    rdmad_reply_free(reply);
    rdmad_close(client);
}
