/* SPDX-License-Identifier: MIT */
/* A connection: matches replies to calls, runs handlers, waits and reconnects. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "client/lib/stream.h"
#include "client/lib/subscription.h"

/* Bounds one dispatch, so that a flood of events cannot starve the caller's loop. */
enum {
    READS_PER_DISPATCH = 16
};

/* A call that awaits its reply, or a reply or notification that awaits its handler. */
struct item {
    STAILQ_ENTRY(item) link;
    int64_t id;   /* 0 for a notification */
    bool awaited; /* by a blocking call, which then owns the item */
    bool done;
    bool unsubscribes;
    struct json_object *subscribes; /* the parameters, if this is an event.subscribe */
    rdmad_reply_fn handler;
    void *userdata;
    int status;
    struct rdmad_reply *reply;
};

STAILQ_HEAD(item_queue, item);

struct rdmad {
    char *path;
    struct rdc_stream stream;
    int failure; /* why the connection was lost, or 0 */
    int timeout_ms;
    int64_t last_id;
    struct item_queue unanswered;
    struct item_queue ready;
    bool in_handler;
    rdmad_notify_fn notify;
    void *notify_userdata;
    struct rdc_subscription subscription;
};

static void free_item(struct item *item)
{
    json_object_put(item->subscribes);
    rdmad_reply_free(item->reply);
    free(item);
}

static void finish_call(struct rdmad *client, struct item *call, int status,
                        struct rdmad_reply *reply)
{
    STAILQ_REMOVE(&client->unanswered, call, item, link);
    call->done = true;
    call->status = status;
    call->reply = reply;
    if (status == 0 && call->subscribes)
        rdc_subscription_begin(&client->subscription, call->subscribes, rdmad_reply_result(reply));
    if (status == 0 && call->unsubscribes)
        rdc_subscription_end(&client->subscription);
    if (!call->awaited)
        STAILQ_INSERT_TAIL(&client->ready, call, link);
}

static void fail_connection(struct rdmad *client, int error)
{
    if (!client->failure)
        client->failure = error;
    while (!STAILQ_EMPTY(&client->unanswered))
        finish_call(client, STAILQ_FIRST(&client->unanswered), client->failure, NULL);
}

/*
 * An error without an id answers a request that could not be parsed. Replies come in order, so that
 * is the oldest call.
 */
static struct item *find_call(struct rdmad *client, const struct rdmad_reply *reply)
{
    struct json_object *id = rdc_member(reply->message, "id");
    struct item *call = STAILQ_FIRST(&client->unanswered);

    if (!id)
        return rdmad_reply_error(reply) ? call : NULL;
    while (call && call->id != json_object_get_int64(id))
        call = STAILQ_NEXT(call, link);
    return call;
}

/* accept_reply() and accept_notification() take over the message if they succeed. */
static int accept_reply(struct rdmad *client, struct rdmad_reply *reply)
{
    struct item *call = find_call(client, reply);
    int status = rdc_reply_status(reply);

    if (status == 0 && !json_object_object_get_ex(reply->message, "result", NULL))
        return -EPROTO;
    /* An error that nobody asked for is the daemon's reason for hanging up. */
    if (!call)
        return status < 0 ? status : -EPROTO;
    finish_call(client, call, status, reply);
    return 0;
}

static int accept_notification(struct rdmad *client, const char *method,
                               struct rdmad_reply *message)
{
    struct item *item = calloc(1, sizeof(*item));

    if (!item)
        return -ENOMEM;
    if (strcmp(method, "event") == 0)
        rdc_subscription_saw(&client->subscription, rdc_member(message->message, "params"));
    item->reply = message;
    STAILQ_INSERT_TAIL(&client->ready, item, link);
    return 0;
}

static const char *method_of(const struct rdmad_reply *message)
{
    return json_object_get_string(rdc_member(message->message, "method"));
}

static int accept_messages(struct rdmad *client)
{
    struct rdmad_reply *message;
    int r;

    while ((r = rdc_stream_next(&client->stream, &message)) > 0) {
        const char *method = method_of(message);

        r = method ? accept_notification(client, method, message) : accept_reply(client, message);
        if (r < 0) {
            rdmad_reply_free(message);
            break;
        }
    }
    return r;
}

static int exchange(struct rdmad *client)
{
    int r = rdc_stream_flush(&client->stream);

    for (int reads = 0, more = 1; r == 0 && more && reads < READS_PER_DISPATCH; reads++) {
        more = rdc_stream_fill(&client->stream);
        r = more < 0 ? more : accept_messages(client);
    }
    return r;
}

/* What arrives during a handler's own blocking call waits here until that handler returns. */
static void run_handlers(struct rdmad *client)
{
    if (client->in_handler)
        return;
    client->in_handler = true;
    while (!STAILQ_EMPTY(&client->ready)) {
        struct item *item = STAILQ_FIRST(&client->ready);

        STAILQ_REMOVE_HEAD(&client->ready, link);
        if (item->handler)
            item->handler(client, item->status, item->reply, item->userdata);
        else if (item->id == 0 && client->notify)
            client->notify(client, method_of(item->reply),
                           rdc_member(item->reply->message, "params"), client->notify_userdata);
        free_item(item);
    }
    client->in_handler = false;
}

int rdmad_dispatch(struct rdmad *client)
{
    int r = client->failure ? 0 : exchange(client);

    if (r < 0) {
        fail_connection(client, r);
        /* Lets the daemon release this connection's objects, and keeps the descriptor readable. */
        shutdown(client->stream.fd, SHUT_RDWR);
    }
    run_handlers(client);
    return client->failure;
}

int rdmad_get_fd(const struct rdmad *client)
{
    return client->stream.fd;
}

short rdmad_get_poll_events(const struct rdmad *client)
{
    return rdc_stream_has_output(&client->stream) ? POLLIN | POLLOUT : POLLIN;
}

int rdmad_wait(struct rdmad *client, int timeout_ms)
{
    struct pollfd watch = {.fd = client->stream.fd, .events = rdmad_get_poll_events(client)};
    int ready = client->failure ? 1 : poll(&watch, 1, timeout_ms);

    if (ready < 0)
        return -errno;
    return ready ? rdmad_dispatch(client) : -ETIMEDOUT;
}

static int queue_request(struct rdmad *client, int64_t id, const char *method,
                         struct json_object *params, const int *fds, size_t n_fds)
{
    struct json_object *request = json_object_new_object();
    bool built = request && rdc_add(request, "jsonrpc", json_object_new_string("2.0")) &&
                 rdc_add(request, "id", json_object_new_int64(id)) &&
                 rdc_add(request, "method", json_object_new_string(method)) &&
                 (!params || rdc_add(request, "params", json_object_get(params))) &&
                 (!n_fds || rdc_add(request, "fds", json_object_new_int((int)n_fds)));
    int r = built ? rdc_stream_queue(&client->stream, request, fds, n_fds) : -ENOMEM;

    json_object_put(request);
    return r;
}

/* Borrows params. The new item is on the unanswered queue. */
static int start_call(struct rdmad *client, const char *method, struct json_object *params,
                      const int *fds, size_t n_fds, struct item **ret)
{
    if (client->failure)
        return client->failure;
    if (!method || n_fds > RDMAD_MAX_FDS || (n_fds > 0 && !fds))
        return -EINVAL;

    struct item *call = calloc(1, sizeof(*call));

    if (!call)
        return -ENOMEM;
    call->id = ++client->last_id;
    call->unsubscribes = strcmp(method, "event.unsubscribe") == 0;
    if (strcmp(method, "event.subscribe") == 0)
        call->subscribes = params ? json_object_get(params) : json_object_new_object();

    int r = queue_request(client, call->id, method, params, fds, n_fds);

    if (r < 0) {
        free_item(call);
        return r;
    }
    STAILQ_INSERT_TAIL(&client->unanswered, call, link);
    /* A failure leaves the output queued, and the next dispatch meets it again and reports it. */
    (void)rdc_stream_flush(&client->stream);
    *ret = call;
    return 0;
}

int rdmad_call_async(struct rdmad *client, const char *method, struct json_object *params,
                     const int *fds, size_t n_fds, rdmad_reply_fn handler, void *userdata)
{
    struct item *call = NULL;
    int r = start_call(client, method, params, fds, n_fds, &call);

    json_object_put(params);
    if (!call)
        return r;
    call->handler = handler;
    call->userdata = userdata;
    return 0;
}

static int64_t now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static int await_reply(struct rdmad *client, const struct item *call)
{
    int left = client->timeout_ms;
    int64_t deadline = now_ms() + left;

    for (;;) {
        int r = rdmad_wait(client, left);

        if (call->done)
            return 0;
        if (r < 0 && r != -EINTR)
            return r;
        if (left >= 0) {
            left = (int)(deadline - now_ms());
            if (left <= 0)
                return -ETIMEDOUT;
        }
    }
}

int rdmad_call_fds(struct rdmad *client, const char *method, struct json_object *params,
                   const int *fds, size_t n_fds, struct rdmad_reply **reply)
{
    struct item *call = NULL;
    int r = start_call(client, method, params, fds, n_fds, &call);

    json_object_put(params);
    if (reply)
        *reply = NULL;
    if (!call)
        return r;

    call->awaited = true;
    r = await_reply(client, call);
    if (!call->done) {
        /*
         * The call stays queued without a handler, so that its late reply is recognized and
         * dropped.
         */
        call->awaited = false;
        return r;
    }
    r = call->status;
    if (reply) {
        *reply = call->reply;
        call->reply = NULL;
    }
    free_item(call);
    return r;
}

int rdmad_call(struct rdmad *client, const char *method, struct json_object *params,
               struct rdmad_reply **reply)
{
    return rdmad_call_fds(client, method, params, NULL, 0, reply);
}

void rdmad_set_timeout(struct rdmad *client, int timeout_ms)
{
    client->timeout_ms = timeout_ms;
}

void rdmad_set_notify(struct rdmad *client, rdmad_notify_fn handler, void *userdata)
{
    client->notify = handler;
    client->notify_userdata = userdata;
}

const char *rdmad_default_socket(void)
{
    const char *path = secure_getenv("RDMAD_SOCKET");

    return path && *path ? path : "/run/rdmad/rdmad.sock";
}

int rdmad_connect_fd(int fd, struct rdmad **ret)
{
    *ret = NULL;
    if (fd < 0)
        return -EBADF;

    struct rdmad *client = calloc(1, sizeof(*client));

    if (!client) {
        close(fd);
        return -ENOMEM;
    }
    rdc_stream_open(&client->stream, fd);
    client->timeout_ms = RDMAD_DEFAULT_TIMEOUT_MS;
    STAILQ_INIT(&client->unanswered);
    STAILQ_INIT(&client->ready);
    *ret = client;
    return 0;
}

int rdmad_connect(const char *path, struct rdmad **ret)
{
    char *copy = strdup(path ? path : rdmad_default_socket());
    int r = copy ? rdc_stream_dial(copy, RDMAD_DEFAULT_TIMEOUT_MS) : -ENOMEM;

    *ret = NULL;
    if (r >= 0)
        r = rdmad_connect_fd(r, ret);
    if (*ret)
        (*ret)->path = copy;
    else
        free(copy);
    return r;
}

static int renew_subscription(struct rdmad *client, int64_t since)
{
    struct json_object *params = rdc_subscription_renewal(&client->subscription, since);

    return params ? rdmad_call(client, "event.subscribe", params, NULL) : -ENOMEM;
}

int rdmad_reconnect(struct rdmad *client)
{
    int fd = client->path ? rdc_stream_dial(client->path, client->timeout_ms) : -EOPNOTSUPP;

    return fd < 0 ? fd : rdmad_reconnect_fd(client, fd);
}

int rdmad_reconnect_fd(struct rdmad *client, int fd)
{
    if (fd < 0)
        return -EBADF;
    fail_connection(client, -ECONNRESET);
    run_handlers(client);
    /* A handler that has just run may have reconnected already. */
    if (!client->failure) {
        close(fd);
        return 0;
    }
    rdc_stream_close(&client->stream);
    rdc_stream_open(&client->stream, fd);
    client->failure = 0;
    if (!client->subscription.params)
        return 0;

    int r = renew_subscription(client, client->subscription.last_seq);

    /* A daemon that lost its state numbers events from 1 again, so all of its events are new. */
    if (r == 0 && client->subscription.renumbered)
        r = renew_subscription(client, 0);
    return r;
}

void rdmad_close(struct rdmad *client)
{
    if (!client)
        return;
    free(client->path);
    client->path = NULL;
    fail_connection(client, -ECANCELED);
    run_handlers(client);
    rdc_subscription_end(&client->subscription);
    rdc_stream_close(&client->stream);
    free(client);
}
