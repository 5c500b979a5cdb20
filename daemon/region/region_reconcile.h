/* SPDX-License-Identifier: MIT */
/* Keeping a region in step with its devices and its attachers. */
#pragma once

#include "daemon/core/event.h"
#include "daemon/region/region.h"

extern const struct rd_event_type rd_region_registered_event;

/*
 * On the loop, with or without the lock, after anything that may need the region's attention. All
 * regions that share its contexts are reconciled with it.
 */
void rd_region_ask_for_reconcile(struct rd_region *region);

/* On the loop, with the lock: schedules another reconcile if a reap had to be put off. */
void rd_region_retry_reaps(struct rd_region *region);
