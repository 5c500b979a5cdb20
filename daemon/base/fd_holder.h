/* SPDX-License-Identifier: MIT */
/*
 * The process that holds the descriptor store's files while the daemon is away: systemd, or
 * rdmad-keeper. Only fd_store.c calls it.
 *
 * The holder knows descriptors by a label, and hands both back at the next start.
 */
#pragma once

#include "protocol/error.h"

/* The `limit` in the error for a full store. */
#define RD_FD_HOLDER_LIMIT "FileDescriptorStoreMax"

/*
 * The labels of all held descriptors, each with one byte to end it, must fit in this. systemd
 * passes them and the sockets' names in one variable, and execve() refuses a string of over 128
 * KiB.
 */
#define RD_FD_HOLDER_LABEL_BYTES ((size_t)126 * 1024)

/*
 * `add` may need room for this many descriptors of its own, for a moment. Their label
 * starts with "#", so the store lets go of them after a crash.
 */
#define RD_FD_HOLDER_SPARE 1

struct rd_fd_holder {
    /* At start: how many descriptors it can hold; 0 if there is no holder. */
    size_t (*capacity)(void);

    /*
     * The descriptors remain the caller's. Returns 1 if the holder is seen to have them all, 0 if
     * it may not, or a negative errno. Calls of this and of `remove` must not overlap. It waits no
     * longer than until `deadline`, by g_get_monotonic_time().
     */
    int (*add)(const char *label, const int *fds, size_t count, int64_t deadline);
    void (*remove)(const char *label);

    /* Waits, briefly, until the holder has read all that was sent. NULL if `add` waits for that. */
    void (*flush)(void);

    /* Never blocks. While it is false, confirmed descriptors may be lost. NULL: always true. */
    bool (*is_present)(void);

    /* Sentences for an admin: how to get more room, and why descriptors may have been dropped. */
    const char *room_hint;
    const char *drop_hint;
};

extern const struct rd_fd_holder rd_systemd_holder;

/* At start: passes what the keeper holds to rd_fd_store_inherit(). NULL on failure. */
const struct rd_fd_holder *rd_keeper_connect(const char *path, struct rd_error *error);
