/* SPDX-License-Identifier: MIT */
/* A client's connection. */
#include "daemon/rpc/connection.h"

#include "daemon/core/subscription.h"
#include "daemon/loop.h"
#include "daemon/rpc/dispatch.h"
#include "daemon/rpc/peer.h"
#include "daemon/settings.h"
#include "protocol/jsonrpc.h"

#include <sys/socket.h>
#include <unistd.h>

/*
 * A connection's share of one turn of the loop. A request takes three steps. Replies go out after
 * each share, so a client that pipelines reads the first while the next are served.
 */
#define STEPS_PER_TURN 96
#define BYTES_PER_TURN (256 * RD_KIB)

/* Events wait in the log, where they cost nothing, and not in the output. */
#define EVENT_BACKLOG (32 * RD_KIB)

struct connection {
    int socket;
    struct rd_session *session;
    struct rd_charge charge;
    struct rd_input input;
    struct rd_output output;
    struct rd_dispatch dispatch;
    struct event *reader, *writer, *resumer;
    bool needs_input;
    GList link;
};

enum progress {
    PROGRESSED,
    WAITS,
    OUTPUT_FULL,
};

static GQueue connections;
static bool is_stopping;

static void close_connection(struct connection *connection)
{
    g_queue_unlink(&connections, &connection->link);
    event_free(connection->reader);
    event_free(connection->writer);
    event_free(connection->resumer);
    g_clear_pointer(&connection->dispatch.message, rd_message_unref);
    rd_input_clear(&connection->input);
    rd_output_clear(&connection->output);
    rd_session_close(connection->session);
    rd_charge_release(&connection->charge);
    close(connection->socket);
    g_free(connection);
}

static void resume(void *data)
{
    struct connection *connection = data;

    event_active(connection->resumer, EV_TIMEOUT, 0);
}

static enum progress take_frame(struct connection *connection)
{
    struct rd_input *input = &connection->input;
    struct rd_error error = {0};
    const char *text;

    switch (rd_input_next(input, &text, &error)) {
    case RD_SCAN_FRAME:
        connection->dispatch.message =
            rd_message_parse(connection->session, text, &input->framer.frame, resume, connection);
        return PROGRESSED;
    case RD_SCAN_ERROR:
        rd_reply_error(connection->output.text, NULL, &error);
        g_string_append_c(connection->output.text, '\n');
        rd_error_clear(&error);
        return PROGRESSED;
    default:
        connection->needs_input = true;
        return WAITS;
    }
}

static bool has_requests(const struct connection *connection)
{
    return !rd_dispatch_is_busy(&connection->dispatch) && !connection->needs_input && !is_stopping;
}

static bool can_serve(const struct connection *connection)
{
    return has_requests(connection) &&
           !rd_output_is_full(&connection->output, rd_settings()->limits.output_bytes);
}

static enum progress serve_requests(struct connection *connection)
{
    if (!can_serve(connection))
        return has_requests(connection) ? OUTPUT_FULL : WAITS;
    if (!connection->dispatch.message)
        return take_frame(connection);
    rd_dispatch_step(&connection->dispatch);
    return PROGRESSED;
}

static enum progress relay_event(struct connection *connection)
{
    if (!connection->session->subscription || connection->dispatch.is_in_batch_reply)
        return WAITS;
    if (rd_output_is_full(&connection->output,
                          MIN(EVENT_BACKLOG, rd_settings()->limits.output_bytes)))
        return OUTPUT_FULL;

    g_autoptr(GString) event = g_string_new(NULL);

    if (!rd_subscription_next(connection->session, event))
        return WAITS;
    rd_notification_write(connection->output.text, "event", event->str);
    return PROGRESSED;
}

/* False if there is more to do, at once or when the output has room. */
static bool do_share(struct connection *connection)
{
    size_t pending_before = rd_output_pending(&connection->output);

    for (size_t steps = 0; steps < STEPS_PER_TURN; steps++) {
        /* Events first, so that a replay precedes the replies to later requests. */
        enum progress events = relay_event(connection);
        enum progress requests = events == PROGRESSED ? WAITS : serve_requests(connection);

        if (events != PROGRESSED && requests != PROGRESSED)
            return events == WAITS && requests == WAITS;
        if (rd_output_pending(&connection->output) - pending_before > BYTES_PER_TURN)
            break;
    }
    return false;
}

static void serve(struct connection *connection)
{
    bool is_done = do_share(connection);

    rd_output_flush(&connection->output, connection->socket);

    bool has_output = rd_output_pending(&connection->output) > 0;
    bool has_ended = connection->input.at_end && connection->needs_input && is_done && !has_output;

    if (has_ended || (is_stopping && !rd_dispatch_is_busy(&connection->dispatch)))
        return close_connection(connection);
    if (has_output)
        event_add(connection->writer, NULL);
    if (connection->needs_input && !connection->input.at_end)
        event_add(connection->reader, NULL);
    if (!is_done && (!has_output || can_serve(connection)))
        rd_timer_start(connection->resumer, 0);
}

static void on_ready(int fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *connection)
{
    serve(connection);
}

static void on_readable(int fd, short what G_GNUC_UNUSED, void *data)
{
    struct connection *connection = data;

    /* The watch is dropped only when it fires in vain, which saves two calls for each request. */
    if (!connection->needs_input || connection->input.at_end) {
        event_del(connection->reader);
        return;
    }
    rd_input_read(&connection->input, fd);
    connection->needs_input = false;
    serve(connection);
}

void rd_connection_refuse(int socket, const struct rd_error *error)
{
    g_autoptr(GString) line = g_string_new(NULL);
    char unread[4096];

    rd_reply_error(line, NULL, error);
    g_string_append_c(line, '\n');
    send(socket, line->str, line->len, MSG_NOSIGNAL);
    /* Closing with a request unread would give the client a reset after the line. */
    recv(socket, unread, sizeof(unread), 0);
    explicit_bzero(unread, sizeof(unread));
    close(socket);
}

void rd_connection_open(int socket, struct rd_user *user, enum rd_role role, pid_t pid)
{
    struct rd_error error = {0};
    struct rd_charge charge = rd_charge_for(user, RD_CONNECTIONS);

    if (rd_charge_set(&charge, role, 1, &error) < 0) {
        rd_connection_refuse(socket, &error);
        return rd_error_clear(&error);
    }

    struct connection *connection = g_new0(struct connection, 1);

    connection->socket = socket;
    connection->charge = charge;
    connection->session = rd_session_new(user, role, pid);
    connection->session->groups = rd_peer_groups(socket);
    connection->session->on_event = resume;
    connection->session->data = connection;
    rd_input_init(&connection->input, connection->session);
    rd_output_init(&connection->output);
    connection->dispatch = (struct rd_dispatch){
        .input = &connection->input,
        .output = &connection->output,
        .on_answer = resume,
        .data = connection,
    };
    connection->reader = rd_event_new(socket, EV_READ | EV_PERSIST, on_readable, connection);
    connection->writer = rd_event_new(socket, EV_WRITE, on_ready, connection);
    connection->resumer = rd_event_new(-1, 0, on_ready, connection);
    connection->link.data = connection;
    g_queue_push_tail_link(&connections, &connection->link);
    serve(connection);
}

void rd_connections_stop(void)
{
    is_stopping = true;
    for (GList *link = connections.head; link; link = link->next)
        resume(link->data);
}

size_t rd_connection_count(void)
{
    return connections.length;
}
