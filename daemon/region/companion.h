/* SPDX-License-Identifier: MIT */
/*
 * Companions: regions that are registered on the contexts and PDs of another, their primary.
 *
 * They all have the primary's turn, and one upkeep tends them together. A companion's registration
 * has only an MR and its keys; the rest of a context is kept in the primary's.
 */
#pragma once

#include "daemon/region/registration.h"

/* On the loop: checks a new companion's parameters, and gives it its registrations. */
int rd_companion_plan(const struct rd_call *call);

/* On the loop: refuses an "allow" list. */
int rd_companion_check_allow(const struct rd_call *call);

/* With the turn: once it exists, and when it ceases to. One that never joined may leave. */
void rd_companion_join(struct rd_region *region);
void rd_companion_leave(struct rd_region *region);
