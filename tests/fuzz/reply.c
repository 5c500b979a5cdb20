/* SPDX-License-Identifier: MIT */
/* Fuzzes librdmad with a peer that says anything. */
#include "client/rdmad.h"
#include "tests/fuzz/fuzz.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define FD_MARK '@' /* stands for a descriptor, which goes with the bytes after it */
#define MAX_PIECE 4096

static const char *const methods[] = {"daemon.ping", "event.subscribe", "mr.fd",
                                      "event.unsubscribe"};

#define CALLS (sizeof(methods) / sizeof(*methods))

static void on_reply(struct rdmad *client, int status, struct rdmad_reply *reply, void *answers)
{
    ++*(int *)answers;
    REQUIRE(status <= 0 && (reply || status < 0) && rdmad_get_fd(client) >= 0);
    REQUIRE(!reply || (status < 0) == (rdmad_reply_error(reply) != NULL));
    REQUIRE(rdmad_strerror(status, reply));

    int fd = rdmad_reply_take_fd(reply, 0);

    REQUIRE(rdmad_reply_fd_count(reply) ? close(fd) == 0 : fd == -EBADF);
    REQUIRE(rdmad_reply_take_fd(reply, 0) == -EBADF);
}

static void on_notification(struct rdmad *client, const char *method, struct json_object *params,
                            void *self)
{
    REQUIRE(client == self && method && json_object_to_json_string(params));
}

/* Sends up to the next mark, and returns how much that was. */
static size_t send_piece(int peer, const uint8_t *data, size_t size, int passed)
{
    size_t mark = *data == FD_MARK, length = size < MAX_PIECE ? size : MAX_PIECE;
    const uint8_t *next = memchr(data + 1, FD_MARK, length - 1);
    struct iovec piece = {(void *)(data + mark), (next ? (size_t)(next - data) : length) - mark};
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } control = {.bytes = {0}};
    struct msghdr message = {.msg_iov = &piece, .msg_iovlen = 1};

    if (mark) {
        control.header = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
        memcpy(control.bytes + CMSG_LEN(0), &passed, sizeof(int));
        message.msg_control = &control;
        message.msg_controllen = sizeof(control);
    }
    REQUIRE(sendmsg(peer, &message, MSG_NOSIGNAL) == (ssize_t)piece.iov_len);
    return mark + piece.iov_len;
}

static void converse(const uint8_t *data, size_t size, int passed)
{
    int ends[2], answers[CALLS] = {0};
    struct rdmad *client;

    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    REQUIRE(rdmad_connect_fd(ends[0], &client) == 0);
    rdmad_set_notify(client, on_notification, client);
    for (size_t i = 0; i < CALLS; i++)
        REQUIRE(rdmad_call_async(client, methods[i], NULL, NULL, 0, on_reply, &answers[i]) == 0);
    for (size_t at = 0; at < size && rdmad_dispatch(client) == 0;)
        at += send_piece(ends[1], data + at, size - at, passed);
    close(ends[1]);
    while (rdmad_dispatch(client) == 0)
        continue;
    for (size_t i = 0; i < CALLS; i++)
        REQUIRE(answers[i] == 1);
    rdmad_close(client);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int pipe_ends[2];
    char byte;

    REQUIRE(pipe2(pipe_ends, O_NONBLOCK) == 0);
    converse(data, size, pipe_ends[1]);
    close(pipe_ends[1]);
    /* The pipe ends only if every copy that the library got has been closed. */
    REQUIRE(read(pipe_ends[0], &byte, 1) == 0);
    close(pipe_ends[0]);
    return 0;
}
