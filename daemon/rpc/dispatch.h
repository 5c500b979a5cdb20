/* SPDX-License-Identifier: MIT */
/* Serving the requests of one message, one after another, and writing their replies. */
#pragma once

#include "daemon/rpc/input.h"
#include "daemon/rpc/message.h"
#include "daemon/rpc/output.h"

struct rd_dispatch {
    struct rd_input *input;
    struct rd_output *output;
    /* A request that had to wait has been answered. It must not call back into the core. */
    void (*on_answer)(void *data);
    void *data;

    struct rd_message *message; /* being served; NULL between messages */
    size_t next;                /* of a batch's requests */
    bool is_in_batch_reply;     /* then nothing else may be written */
    bool awaits_answer;
    bool is_starting;
};

/* Whether it has to wait before the next step. */
bool rd_dispatch_is_busy(const struct rd_dispatch *dispatch);

/* Starts the message's next request, or ends the message. */
void rd_dispatch_step(struct rd_dispatch *dispatch);
