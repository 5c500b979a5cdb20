/* SPDX-License-Identifier: MIT */
/*
 * librdmad: calls, events and descriptors over a connection to rdmad.
 *
 * Functions that return int give a negative errno on failure. The library never prints, exits,
 * raises a signal or starts a thread. One thread at a time may use a connection.
 */
#pragma once

#include <json.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A little above the daemon's own deadline for a device call, so that its error arrives first. */
#define RDMAD_DEFAULT_TIMEOUT_MS 120000

/* The most descriptors that Linux passes in one message. */
#define RDMAD_MAX_FDS 253

struct rdmad;
struct rdmad_reply;

/*
 * Handlers run one at a time, in order of arrival, from rdmad_dispatch(), rdmad_wait(),
 * rdmad_reconnect() and blocking calls. They may make calls of either form, but must not close the
 * connection. Their arguments are borrowed until they return.
 */

/* status and reply are as from rdmad_call(). */
typedef void (*rdmad_reply_fn)(struct rdmad *client, int status, struct rdmad_reply *reply,
                               void *userdata);
/* method is "event" for the events of an event.subscribe call. */
typedef void (*rdmad_notify_fn)(struct rdmad *client, const char *method,
                                struct json_object *params, void *userdata);

/* Connections */

/* $RDMAD_SOCKET, or else /run/rdmad/rdmad.sock. */
const char *rdmad_default_socket(void);

/* A NULL path means rdmad_default_socket(). *ret is NULL on failure. */
int rdmad_connect(const char *path, struct rdmad **ret);

/* Takes over a connected stream socket, also on failure. */
int rdmad_connect_fd(int fd, struct rdmad **ret);

/*
 * Replaces the socket with a new one to the same path, and renews the last event.subscribe from the
 * last event seen. Blocks until that is answered. Tries once, and may be called again on failure.
 * Unanswered calls fail and are not sent again. rdmad_get_fd() changes.
 */
int rdmad_reconnect(struct rdmad *client);

/* The same with a connected socket, which it takes over; for callers of rdmad_connect_fd(). */
int rdmad_reconnect_fd(struct rdmad *client, int fd);

/* Unanswered asynchronous calls get -ECANCELED. Accepts NULL. */
void rdmad_close(struct rdmad *client);

/* How long a blocking call waits; negative means for ever. */
void rdmad_set_timeout(struct rdmad *client, int timeout_ms);

/* Notifications that arrive while there is no handler are dropped. */
void rdmad_set_notify(struct rdmad *client, rdmad_notify_fn handler, void *userdata);

/* Calls. Each takes over the reference to params, which may be NULL, also on failure. */

/*
 * Returns 0 and a reply with the result, the daemon's errno and a reply with the error, or, if no
 * answer came, a local errno and no reply. After -ETIMEDOUT without a reply the connection is still
 * good and the request may yet take effect. Free *reply; pass NULL if only the status matters.
 */
int rdmad_call(struct rdmad *client, const char *method, struct json_object *params,
               struct rdmad_reply **reply);

/* The same, with descriptors that params names by index. They remain the caller's. */
int rdmad_call_fds(struct rdmad *client, const char *method, struct json_object *params,
                   const int *fds, size_t n_fds, struct rdmad_reply **reply);

/* Never blocks. If it returns 0, handler (which may be NULL) runs exactly once, and later. */
int rdmad_call_async(struct rdmad *client, const char *method, struct json_object *params,
                     const int *fds, size_t n_fds, rdmad_reply_fn handler, void *userdata);

/* The caller's event loop */

/* The descriptor to watch, level-triggered. It stays open until a close or a reconnect. */
int rdmad_get_fd(const struct rdmad *client);

/* POLLIN, with POLLOUT while requests wait to be sent. Ask again before each poll. */
short rdmad_get_poll_events(const struct rdmad *client);

/* Sends, receives and runs handlers without blocking. Fails once the connection is lost. */
int rdmad_dispatch(struct rdmad *client);

/* Polls, then dispatches. Returns -ETIMEDOUT or -EINTR if nothing happened; negative: for ever. */
int rdmad_wait(struct rdmad *client, int timeout_ms);

/* Replies. What these return is borrowed from the reply, and each accepts NULL. */

/* NULL if the call failed. */
struct json_object *rdmad_reply_result(const struct rdmad_reply *reply);

/* The JSON-RPC error object, with code, message and data; NULL if the call succeeded. */
struct json_object *rdmad_reply_error(const struct rdmad_reply *reply);

/* A sentence for a failed call: the daemon's if it answered, or else that of the errno. */
const char *rdmad_strerror(int status, const struct rdmad_reply *reply);

size_t rdmad_reply_fd_count(const struct rdmad_reply *reply);

/* Hands the caller a descriptor (close-on-exec) that the result names by index, once. */
int rdmad_reply_take_fd(struct rdmad_reply *reply, size_t index);

/* Also closes the descriptors that were not taken. */
void rdmad_reply_free(struct rdmad_reply *reply);

#ifdef __cplusplus
}
#endif
