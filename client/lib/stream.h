/* SPDX-License-Identifier: MIT */
/* Lines of JSON and their descriptors on a socket. Only rdc_stream_dial() blocks. */
#pragma once

#include <stdbool.h>
#include <sys/queue.h>

#include "client/lib/reply.h"

struct rdc_stream {
    int fd;
    STAILQ_HEAD(, rdc_output) output;

    char *input;
    size_t start;   /* of the first line not yet parsed */
    size_t scanned; /* no newline lies between start and here */
    size_t end;
    size_t capacity;
    struct json_tokener *tokener;

    /* Descriptors not yet paired with a message: those of the current one and of the next. */
    int fds[2 * RDMAD_MAX_FDS];
    size_t n_fds;
};

/* Returns a socket connected to path. */
int rdc_stream_dial(const char *path, int timeout_ms);

/* Takes over fd. */
void rdc_stream_open(struct rdc_stream *stream, int fd);
void rdc_stream_close(struct rdc_stream *stream);

/* Copies the message and the descriptors. */
int rdc_stream_queue(struct rdc_stream *stream, struct json_object *message, const int *fds,
                     size_t n_fds);

/* Sends as much of the queue as the socket takes. */
int rdc_stream_flush(struct rdc_stream *stream);

bool rdc_stream_has_output(const struct rdc_stream *stream);

/* Reads once. Returns 1 if there may be more, 0 if not, and -ECONNRESET at the end. */
int rdc_stream_fill(struct rdc_stream *stream);

/* Returns 1 and a message that the caller owns, or 0 if no whole one has been read. */
int rdc_stream_next(struct rdc_stream *stream, struct rdmad_reply **ret);
