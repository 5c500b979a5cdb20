/* SPDX-License-Identifier: MIT */
/* Keeping a region in step with its devices and its attachers. */
#pragma once

#include "daemon/region/region.h"

/* On the loop, with or without the turn, after anything that may need the region's attention. */
void rd_region_ask_for_upkeep(struct rd_region *region);
