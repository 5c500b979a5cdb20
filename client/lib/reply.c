/* SPDX-License-Identifier: MIT */
/* Reads the result, the error and the descriptors out of a reply. */
#include "client/lib/reply.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    RPC_METHOD_NOT_FOUND = -32601,
    RPC_INVALID_PARAMS = -32602,
    MAX_ERRNO = 4095,
};

static int errno_from_name(const char *name)
{
    /* EOPNOTSUPP and ENOTSUP are one number, for which the C library returns only one name. */
    if (strcmp(name, "EOPNOTSUPP") == 0 || strcmp(name, "ENOTSUP") == 0)
        return EOPNOTSUPP;
    for (int number = 1; number <= MAX_ERRNO; number++) {
        const char *known = strerrorname_np(number);

        if (known && strcmp(known, name) == 0)
            return number;
    }
    return 0;
}

int rdc_reply_status(const struct rdmad_reply *reply)
{
    struct json_object *error = rdmad_reply_error(reply);

    if (!error)
        return 0;

    const char *name = json_object_get_string(rdc_member(rdc_member(error, "data"), "errno"));
    int number = name ? errno_from_name(name) : 0;

    if (number)
        return -number;
    switch (json_object_get_int(rdc_member(error, "code"))) {
    case RPC_METHOD_NOT_FOUND:
        return -ENOSYS;
    case RPC_INVALID_PARAMS:
        return -EINVAL;
    default:
        return -EREMOTEIO;
    }
}

struct json_object *rdmad_reply_result(const struct rdmad_reply *reply)
{
    return reply ? rdc_member(reply->message, "result") : NULL;
}

struct json_object *rdmad_reply_error(const struct rdmad_reply *reply)
{
    return reply ? rdc_member(reply->message, "error") : NULL;
}

const char *rdmad_strerror(int status, const struct rdmad_reply *reply)
{
    const char *message = json_object_get_string(rdc_member(rdmad_reply_error(reply), "message"));

    return message ? message : strerror(-status);
}

size_t rdmad_reply_fd_count(const struct rdmad_reply *reply)
{
    return reply ? reply->n_fds : 0;
}

int rdmad_reply_take_fd(struct rdmad_reply *reply, size_t index)
{
    if (index >= rdmad_reply_fd_count(reply) || reply->fds[index] < 0)
        return -EBADF;

    int fd = reply->fds[index];

    reply->fds[index] = -1;
    return fd;
}

void rdmad_reply_free(struct rdmad_reply *reply)
{
    if (!reply)
        return;
    for (size_t i = 0; i < reply->n_fds; i++)
        if (reply->fds[i] >= 0)
            close(reply->fds[i]);
    json_object_put(reply->message);
    free(reply);
}
