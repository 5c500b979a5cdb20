/* SPDX-License-Identifier: MIT */
/*
 * Requests that wait for something to happen. Such a request has been tried and has failed, and
 * holds no lock. It is tried again whenever its topic is announced, until it succeeds, fails for
 * another reason, or its client or the daemon goes. All of this is for the loop.
 */
#pragma once

#include "daemon/base/scheduler.h"

#include "protocol/error.h"

/* Embed it. `work` is queued when it is time to try again, or to give up. */
struct rd_wait {
    struct rd_work work;
    const char *topic;      /* borrowed */
    int socket;             /* the client's; borrowed */
    bool is_abandoned;      /* the client has gone */
    uint64_t announcements; /* rd_wait_announcements() when the last try began */
    GList link;
};

/* Fails with the errno of watching the socket, and then `work` is not queued. */
int rd_wait_begin(struct rd_wait *wait);

void rd_wait_announce(const char *topic);

/* How many announcements there have been. */
uint64_t rd_wait_announcements(void);

/* After rd_txns_stop(): retries every waiting request, which then fails with ESHUTDOWN. */
void rd_waits_stop(void);
