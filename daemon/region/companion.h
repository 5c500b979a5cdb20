/* SPDX-License-Identifier: MIT */
/*
 * Companions: regions that are registered on the contexts and PDs of another, their primary.
 *
 * They all share the primary's lock, and are reconciled together. A companion's registration has
 * only an MR and its keys; the rest of a context is kept in the primary's.
 */
#pragma once

#include "daemon/region/registration.h"

/* On the loop: checks a new companion's parameters, and gives it its registrations. */
int rd_companion_plan(const struct rd_call *call);

/* On the loop: refuses an "allow" list. */
int rd_companion_check_allow(const struct rd_call *call);

/* With the lock: call these after its create and its destroy. Leaving without joining is fine. */
void rd_companion_join(struct rd_region *region);
void rd_companion_leave(struct rd_region *region);
