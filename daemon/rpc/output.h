/* SPDX-License-Identifier: MIT */
/* What a connection has yet to send. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct rd_output {
    GString *text; /* append to it directly */
    size_t sent;
    GQueue attachments;
    bool is_broken; /* the peer reads no more, so all output is dropped */
};

void rd_output_init(struct rd_output *output);
void rd_output_clear(struct rd_output *output);

/* Takes the descriptors out of `fds`, to go with the next byte appended. */
void rd_output_attach(struct rd_output *output, GArray *fds);

/* Sends what the socket takes without blocking. */
void rd_output_flush(struct rd_output *output, int socket);

size_t rd_output_pending(const struct rd_output *output);

/* Whether more must wait. Unsent descriptors count as full, which bounds them too. */
bool rd_output_is_full(const struct rd_output *output, size_t limit);
