/* SPDX-License-Identifier: MIT */
/* Keeping a region in step with its devices and its attachers. */
#pragma once

#include "daemon/core/event.h"
#include "daemon/region/region.h"

extern const struct rd_event_type rd_region_registered_event;

/* On the loop, with or without the turn, after anything that may need the region's attention.
 * All that share its contexts are tended with it. */
void rd_region_ask_for_reconcile(struct rd_region *region);

/* On the loop, with the turn: asks for an upkeep later if a sweep had to be put off. */
void rd_region_retry_reaps(struct rd_region *region);
