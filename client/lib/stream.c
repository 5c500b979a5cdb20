/* SPDX-License-Identifier: MIT */
/* Sends and receives lines of JSON, with their descriptors, on a stream socket. */
#include "client/lib/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    READ_SIZE = 64 * 1024,
    MAX_LINE = 256 * 1024 * 1024,
    MAX_DEPTH = 128,
};

struct rdc_output {
    STAILQ_ENTRY(rdc_output) link;
    char *text;
    size_t length;
    size_t sent;
    size_t n_fds; /* 0 once they have gone with the first bytes */
    int fds[];
};

union fd_control {
    struct cmsghdr align;
    char bytes[CMSG_SPACE(RDMAD_MAX_FDS * sizeof(int))];
};

static void close_all(const int *fds, size_t *count)
{
    while (*count > 0)
        close(fds[--*count]);
}

/* connect() waits this long for room in a full backlog. Negative: for ever. */
static void set_send_timeout(int fd, int timeout_ms)
{
    struct timeval limit = {0};

    /* SO_SNDTIMEO takes 0 as no limit, so one microsecond is added. */
    if (timeout_ms >= 0)
        limit = (struct timeval){timeout_ms / 1000, timeout_ms % 1000 * 1000 + 1};
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit));
}

int rdc_stream_dial(const char *path, int timeout_ms)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strlen(path);

    if (length == 0)
        return -ENOENT;
    if (length >= sizeof(address.sun_path))
        return -ENAMETOOLONG;
    memcpy(address.sun_path, path, length);

    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return -errno;
    set_send_timeout(fd, timeout_ms);
    if (TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof(address))) < 0) {
        int error = errno == EAGAIN ? ETIMEDOUT : errno;

        close(fd);
        return -error;
    }
    /* The limit would also cut short a blocking write by whoever borrows the descriptor. */
    set_send_timeout(fd, -1);
    return fd;
}

void rdc_stream_open(struct rdc_stream *stream, int fd)
{
    *stream = (struct rdc_stream){.fd = fd};
    STAILQ_INIT(&stream->output);
}

static void free_output(struct rdc_output *output)
{
    close_all(output->fds, &output->n_fds);
    /* A request may hold an encryption key. */
    explicit_bzero(output->text, output->length);
    free(output);
}

static void drop_first_output(struct rdc_stream *stream)
{
    struct rdc_output *output = STAILQ_FIRST(&stream->output);

    STAILQ_REMOVE_HEAD(&stream->output, link);
    free_output(output);
}

bool rdc_stream_has_output(const struct rdc_stream *stream)
{
    return !STAILQ_EMPTY(&stream->output);
}

void rdc_stream_close(struct rdc_stream *stream)
{
    while (rdc_stream_has_output(stream))
        drop_first_output(stream);
    close_all(stream->fds, &stream->n_fds);
    if (stream->tokener)
        json_tokener_free(stream->tokener);
    free(stream->input);
    close(stream->fd);
}

int rdc_stream_queue(struct rdc_stream *stream, struct json_object *message, const int *fds,
                     size_t n_fds)
{
    size_t length = 0;
    const char *text = json_object_to_json_string_length(
        message, JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE, &length);
    struct rdc_output *output =
        text ? malloc(sizeof(*output) + n_fds * sizeof(int) + length + 1) : NULL;

    if (!output)
        return -ENOMEM;
    *output = (struct rdc_output){.text = (char *)&output->fds[n_fds], .length = length + 1};
    memcpy(output->text, text, length);
    output->text[length] = '\n';
    for (size_t i = 0; i < n_fds; i++) {
        int copy = fcntl(fds[i], F_DUPFD_CLOEXEC, 3);

        if (copy < 0) {
            int error = errno;

            free_output(output);
            return -error;
        }
        output->fds[output->n_fds++] = copy;
    }
    STAILQ_INSERT_TAIL(&stream->output, output, link);
    return 0;
}

static int send_some(int fd, struct rdc_output *output)
{
    union fd_control control;
    struct iovec iov = {output->text + output->sent, output->length - output->sent};
    struct msghdr header = {.msg_iov = &iov, .msg_iovlen = 1};

    if (output->n_fds > 0) {
        size_t size = output->n_fds * sizeof(int);

        memset(&control, 0, sizeof(control));
        control.align = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(control.bytes + CMSG_LEN(0), output->fds, size);
        header.msg_control = &control;
        header.msg_controllen = CMSG_SPACE(size);
    }

    ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(fd, &header, MSG_DONTWAIT | MSG_NOSIGNAL));

    if (sent < 0)
        return -errno;
    close_all(output->fds, &output->n_fds);
    output->sent += sent;
    return 0;
}

int rdc_stream_flush(struct rdc_stream *stream)
{
    while (rdc_stream_has_output(stream)) {
        struct rdc_output *output = STAILQ_FIRST(&stream->output);
        int r = send_some(stream->fd, output);

        /*
         * A daemon that closes the connection may have sent an error first, which the next read
         * finds.
         */
        bool hung_up = r == -EPIPE || r == -ECONNRESET;

        if (r < 0 && !hung_up)
            return r == -EAGAIN ? 0 : r;
        if (hung_up || output->sent == output->length)
            drop_first_output(stream);
    }
    return 0;
}

static int make_room(struct rdc_stream *stream)
{
    if (stream->start > 0) {
        memmove(stream->input, stream->input + stream->start, stream->end - stream->start);
        stream->end -= stream->start;
        stream->scanned -= stream->start;
        stream->start = 0;
    }
    if (stream->end >= MAX_LINE)
        return -EMSGSIZE;

    /* An empty buffer goes back to its first size, so that one large reply is not kept for ever. */
    size_t capacity = stream->end == 0 ? READ_SIZE : stream->capacity;

    if (stream->end == capacity)
        capacity *= 2;
    if (capacity == stream->capacity)
        return 0;

    char *input = realloc(stream->input, capacity);

    if (!input)
        return -ENOMEM;
    stream->input = input;
    stream->capacity = capacity;
    return 0;
}

static int keep_fds(struct rdc_stream *stream, struct msghdr *header)
{
    int r = header->msg_flags & MSG_CTRUNC ? -EMFILE : 0;

    for (struct cmsghdr *part = CMSG_FIRSTHDR(header); part; part = CMSG_NXTHDR(header, part)) {
        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
            continue;

        const int *fds = (const int *)CMSG_DATA(part);
        size_t count = (part->cmsg_len - CMSG_LEN(0)) / sizeof(int);

        if (count > sizeof(stream->fds) / sizeof(int) - stream->n_fds) {
            close_all(fds, &count);
            r = -EPROTO;
        }
        memcpy(stream->fds + stream->n_fds, fds, count * sizeof(int));
        stream->n_fds += count;
    }
    return r;
}

int rdc_stream_fill(struct rdc_stream *stream)
{
    int r = make_room(stream);

    if (r < 0)
        return r;

    union fd_control control;
    struct iovec iov = {stream->input + stream->end, stream->capacity - stream->end};
    struct msghdr header = {
        .msg_iov = &iov,
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = sizeof(control),
    };
    ssize_t got = TEMP_FAILURE_RETRY(recvmsg(stream->fd, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC));

    if (got < 0)
        return errno == EAGAIN ? 0 : -errno;
    if (got == 0)
        return -ECONNRESET;
    stream->end += got;
    r = keep_fds(stream, &header);
    if (r < 0)
        return r;
    /* A read also stops short at a message that carries descriptors, so more may follow. */
    return (size_t)got == iov.iov_len || header.msg_controllen > 0;
}

/* Takes over message, and pairs it with as many descriptors as it announces. */
static int claim_fds(struct rdc_stream *stream, struct json_object *message,
                     struct rdmad_reply **ret)
{
    int64_t count = json_object_get_int64(rdc_member(message, "fds"));
    bool valid = json_object_is_type(message, json_type_object) && count >= 0 &&
                 (size_t)count <= stream->n_fds;
    struct rdmad_reply *reply = valid ? malloc(sizeof(*reply) + count * sizeof(int)) : NULL;

    if (!reply) {
        json_object_put(message);
        return valid ? -ENOMEM : -EPROTO;
    }
    reply->message = message;
    reply->n_fds = count;
    memcpy(reply->fds, stream->fds, count * sizeof(int));
    stream->n_fds -= count;
    memmove(stream->fds, stream->fds + count, stream->n_fds * sizeof(int));
    *ret = reply;
    return 1;
}

int rdc_stream_next(struct rdc_stream *stream, struct rdmad_reply **ret)
{
    if (stream->scanned == stream->end)
        return 0;

    const char *line = stream->input + stream->start;
    const char *newline =
        memchr(stream->input + stream->scanned, '\n', stream->end - stream->scanned);

    if (!newline) {
        stream->scanned = stream->end;
        return 0;
    }
    stream->start = stream->scanned = newline + 1 - stream->input;

    if (!stream->tokener)
        stream->tokener = json_tokener_new_ex(MAX_DEPTH);
    if (!stream->tokener)
        return -ENOMEM;
    json_tokener_reset(stream->tokener);
    json_tokener_set_flags(stream->tokener, JSON_TOKENER_STRICT);
    return claim_fds(stream, json_tokener_parse_ex(stream->tokener, line, newline + 1 - line), ret);
}
