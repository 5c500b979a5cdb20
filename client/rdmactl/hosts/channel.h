/* SPDX-License-Identifier: MIT */
/* The inside of a peer, for the files of this folder: its stream, its login and its deadline. */
#pragma once

#include "client/rdmactl/hosts/peers.h"

enum channel_state {
    CHANNEL_QUEUED,
    CHANNEL_LOGIN, /* the greeting is due */
    CHANNEL_OPEN,
    CHANNEL_ENDING, /* the stream has ended, and the login's exit status will tell why */
    CHANNEL_CLOSED, /* though its login may not have ended yet */
};

struct channel {
    struct peer peer;
    struct peers *peers;
    const struct peer_options *options;
    enum channel_state state;
    bool is_far_side; /* this process is; so it has no login, and `out` may be a pipe */
    bool has_greeted;
    struct login login;
    int in, out;
    GString *input, *output;
    size_t scanned;              /* the bytes of input that are known to hold no line end */
    GString *errors;             /* the end of the other side's standard error */
    struct json_object *message; /* has arrived; nothing more is read until it is taken */
    bool is_expected;
    int timeout_ms;   /* of the expected message */
    int64_t deadline; /* of the state or the message, in monotonic microseconds */
    int next_signal;  /* what a closed channel's login gets at the deadline */
};

#define NO_DEADLINE INT64_MAX

static inline int64_t deadline_after(int timeout_ms)
{
    return timeout_ms < 0 ? NO_DEADLINE
                          : g_get_monotonic_time() + timeout_ms * G_TIME_SPAN_MILLISECOND;
}

void channel_init(struct channel *channel, struct peers *peers, const struct peer_options *options);
void channel_clear(struct channel *channel);

/* Starts the login of a queued channel. */
void channel_log_in(struct channel *channel, const char *host, const char *role);

/* These do not block, except that the far side waits until its one caller takes what it writes. */
void channel_read(struct channel *channel);
void channel_write(struct channel *channel);
void channel_read_errors(struct channel *channel);

/* Acts on a deadline that has passed, and on a login that has ended. */
void channel_check(struct channel *channel);

/* Drops the message that has arrived, and looks for the next. */
void channel_next_message(struct channel *channel);

/* Does nothing to one that is closed. `fix` may be NULL. */
void channel_fail(struct channel *channel, enum peer_fault fault, const char *fix,
                  const char *format, ...) G_GNUC_PRINTF(4, 5);
void channel_close(struct channel *channel);

/* One pass of the loop over all channels, which sleeps no longer than until the deadline. */
void peers_poll(struct peers *peers, int64_t deadline);

/* The far side's set, with the near side as its one peer. It takes over the descriptors. */
struct peers *peers_adopt(int in, int out);
