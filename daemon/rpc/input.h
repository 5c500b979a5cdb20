/* SPDX-License-Identifier: MIT */
/* What a connection receives: bytes cut into frames, and the descriptors that came with them. */
#pragma once

#include "daemon/core/session.h"
#include "protocol/framer.h"

struct rd_input {
    struct rd_session *session; /* whose user is charged */
    struct rd_framer framer;
    GString *buffer;
    size_t scanned;
    uint64_t position; /* of the buffer's first byte in the stream */
    uint64_t charged;
    GQueue arrivals;
    bool at_end;
};

void rd_input_init(struct rd_input *input, struct rd_session *session);
void rd_input_clear(struct rd_input *input);

/* One read. Call it only after RD_SCAN_MORE, since it moves the last frame's text. */
void rd_input_read(struct rd_input *input, int socket);

/* With RD_SCAN_FRAME, *text is the frame that input->framer.frame describes. */
enum rd_scan rd_input_next(struct rd_input *input, const char **text, struct rd_error *error);

/* Moves descriptors that came with the current frame to `fds`, also those it finds on failure. */
int rd_input_take_fds(struct rd_input *input, size_t count, GArray *fds, struct rd_error *error);

/* Closes and refunds a client's descriptors off the loop, since a close can block. Takes `fds`. */
void rd_close_client_fds(struct rd_user *user, GArray *fds);
