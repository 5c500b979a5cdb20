/* SPDX-License-Identifier: MIT */
/* The progress of long work on a region, as one line on a terminal. Elsewhere nothing is drawn. */
#pragma once

#include "client/rdmactl/session/session.h"

/*
 * Before region.create: connects, lifts the default time limit, and draws the daemon's progress
 * with a region of this name, which may be NULL. Returns an exit status.
 */
int progress_follow_creation(struct session *session, const char *name);
void progress_unfollow(struct session *session);

/* Redraws the line, a few times a second at most. A `total` of 0 is one that is not known yet. */
void progress_show(const struct session *session, const char *doing, uint64_t done, uint64_t total);
