/* SPDX-License-Identifier: MIT */
/* What a connection has yet to send. */
#pragma once

#include "daemon/base/text.h"
#include "daemon/core/session.h"

struct rd_output {
    struct rd_text text;
    size_t sent;       /* of the text's first block */
    uint64_t position; /* of the text's first byte in the stream */
    GQueue outgoing_fds;
    bool is_blocked; /* the socket took no more at the last flush */
    bool is_broken;  /* the peer reads no more, so all output is dropped */
    struct rd_charge charge;
    enum rd_role role;
};

void rd_output_init(struct rd_output *output, const struct rd_session *session);
void rd_output_clear(struct rd_output *output);

static inline GString *rd_output_tail(struct rd_output *output)
{
    return rd_text_tail(&output->text);
}

/* Updates what the unsent text counts against the user's quota. */
void rd_output_charge(struct rd_output *output);

/* Takes the descriptors out of `fds`, to go with the next byte appended. */
void rd_output_attach(struct rd_output *output, GArray *fds);

/* Sends what the socket takes without blocking, but not for much longer than the time slice. */
void rd_output_flush(struct rd_output *output, int socket);

size_t rd_output_pending(const struct rd_output *output);

/*
 * Whether further output must wait: `limit` bytes are unsent, or any descriptor is, or the text is
 * long enough to be charged and the user's quota for replies is used up.
 */
bool rd_output_is_full(const struct rd_output *output, size_t limit);
