/* SPDX-License-Identifier: MIT */
/* The source of a pull: it attaches to the region, connects QPs, and waits while they are read. */
#include <string.h>
#include <sys/mman.h>

#include "client/rdmactl/hosts/role.h"
#include "client/rdmactl/pull/lane.h"
#include "client/rdmactl/pull/messages.h"
#include "protocol/value.h"

struct server {
    struct peer *puller;
    struct session session;
    struct mapping mapping;
    struct pull_request request;
    struct pull_offer offer;
    struct pull_open open;
    struct pull_connect connect;
    struct lane *lanes; /* as many as `open` has */
};

static int attach(struct server *server, struct rd_error *error)
{
    const char *socket = server->request.socket ?: rdmad_default_socket();
    int r = rdmad_connect(socket, &server->session.client);

    if (r < 0) {
        rd_fail(error, -r, "Cannot reach rdmad at %s: %s.", socket, strerror(-r));
        return rd_error_hint(error, "Start it there, or name its socket with --from-socket.");
    }

    json_object *params = json_tokener_parse("{\"memory_only\": true}");

    json_object_object_add(params, "id", json_object_new_string(server->request.region));
    r = rdmad_call(server->session.client, "region.attach", params, &server->mapping.reply);
    if (r < 0) {
        rd_fail(error, -r, "%s", rdmad_strerror(r, server->mapping.reply));
        return r != -ENOENT ? r
                            : rd_error_hint(error, "Another user's region goes by OWNER/NAME, and "
                                                   "must have you in allow or allow_read.");
    }
    r = mapping_map(&server->mapping, PROT_READ);
    return r < 0 ? rd_fail(error, -r, "Cannot map the region: %s.", strerror(-r)) : 0;
}

static void send_offer(struct server *server)
{
    json_object *attachment = rdmad_reply_result(server->mapping.reply);
    struct pull_offer *offer = &server->offer;

    RD_SET(offer, size, mapping_used_length(&server->mapping));
    RD_SET(offer, published, member_true(attachment, "published"));
    RD_SET(offer, addressing, g_strdup(member_text(attachment, "addressing")));
    EACH_MEMBER (label, member(attachment, "labels"))
        *RD_LIST_APPEND(offer->labels) =
            (struct rd_pair){g_strdup(label.key), g_strdup(json_object_get_string(label.value))};
    rails_find(&server->request.choice, &offer->rails);
    offer->has_labels = offer->has_rails = true;
    peer_send(server->puller, pull_offer_record(), offer);
}

static void open_lanes(struct server *server)
{
    const struct rails *rails = &server->offer.rails;
    struct lane_region region = {server->session.client, &server->mapping, .is_source = true};
    g_autoptr(GPtrArray) lanes = g_ptr_array_new();

    server->lanes = g_new0(struct lane, server->open.lanes.count);
    for (size_t i = 0; i < server->open.lanes.count; i++) {
        uint32_t place = server->open.lanes.items[i].source_rail;

        if (place >= rails->rails.count) {
            rd_fail(&server->lanes[i].error, ENOENT, "There is no such rail.");
            continue;
        }
        server->lanes[i].rail = &rails->rails.items[place];
        g_ptr_array_add(lanes, &server->lanes[i]);
    }
    lanes_open(lanes, &region);
}

static void connect_lane(struct lane *lane, const struct rail *far_rail,
                         const struct opened_lane *far, struct ready_lane *ready)
{
    if (lane->qp && far->has_endpoint && lane_connect(lane, far_rail, &far->endpoint) == 0) {
        RD_SET(ready, endpoint, lane->endpoint);
        RD_SET(ready, address, lane->iova);
        RD_SET(ready, rkey, lane->mr->rkey);
        return;
    }
    if (lane->error.message)
        RD_SET(ready, problem, g_strdup(lane->error.message));
    lane_close(lane);
}

static bool connect_lanes(struct server *server)
{
    size_t count = server->open.lanes.count;
    struct pull_ready ready = {.has_lanes = true};

    if (server->connect.lanes.count != count)
        return peer_reject(server->puller, "It has %zu rails in place of %zu.",
                           server->connect.lanes.count, count);
    RD_LIST_ALLOCATE(ready.lanes, count);
    for (size_t i = 0; i < count; i++)
        connect_lane(&server->lanes[i], &server->open.lanes.items[i].rail,
                     &server->connect.lanes.items[i], &ready.lanes.items[i]);
    peer_send(server->puller, pull_ready_record(), &ready);
    rd_value_clear(pull_ready_record(), &ready);
    return true;
}

static void close_lanes(struct server *server)
{
    for (size_t i = 0; server->lanes && i < server->open.lanes.count; i++)
        lane_close(&server->lanes[i]);
    g_clear_pointer(&server->lanes, g_free);
}

static void finish(struct server *server, bool verify)
{
    uint8_t checksum[CHECKSUM_BYTES];
    struct pull_finished finished = {{checksum, sizeof(checksum)}, .has_checksum = verify};

    close_lanes(server);
    if (verify)
        checksum_region(&server->session, server->mapping.bytes, server->offer.size, checksum);
    /* When the puller hears of it, nothing of the pull is left here. */
    mapping_close(&server->mapping);
    peer_send(server->puller, pull_finished_record(), &finished);
}

/* The puller's pace is that of its own region, so only the end of its stream ends a wait. */
static bool converse(struct server *server)
{
    g_auto(rd_error) error = {0};
    struct pull_finish last = {0};

    if (!peer_receive(server->puller, pull_request_record(), &server->request, PEER_FOREVER))
        return false;
    if (attach(server, &error) < 0) {
        peer_refuse(server->puller, error.message, error.data.hint);
        return false;
    }
    send_offer(server);
    if (!peer_receive(server->puller, pull_open_record(), &server->open, PEER_FOREVER))
        return false;
    open_lanes(server);
    if (!peer_receive(server->puller, pull_connect_record(), &server->connect, PEER_FOREVER) ||
        !connect_lanes(server) ||
        !peer_receive(server->puller, pull_finish_record(), &last, PEER_FOREVER))
        return false;
    finish(server, last.verify);
    return true;
}

static int serve(struct peer *puller)
{
    struct server server = {.puller = puller, .session = session_new(NULL)};
    bool is_done = converse(&server);

    close_lanes(&server);
    mapping_close(&server.mapping);
    session_free(&server.session);
    rd_value_clear(pull_request_record(), &server.request);
    rd_value_clear(pull_offer_record(), &server.offer);
    rd_value_clear(pull_open_record(), &server.open);
    rd_value_clear(pull_connect_record(), &server.connect);
    return is_done ? EXIT_OK : EXIT_REFUSED;
}

PEER_ROLE(pull) = {.name = PULL_ROLE, .serve = serve};
