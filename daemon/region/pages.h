/* SPDX-License-Identifier: MIT */
/*
 * A region's memory. The daemon maps it only to fault it in and to register it; the pins and the
 * memfd hold the pages after that.
 */
#pragma once

#include "daemon/base/memory.h"
#include "daemon/region/region.h"

/* Checks the parameters on pages against the host, and gives the size of a page. */
int rd_pages_choose(const struct rd_region_params *params, uint64_t *page_size,
                    struct rd_error *error);

/* These two are for workers. Release `mapping` with rd_memory_release(), also after a failure. */

/* Makes region->memory_fd and faults it in, unless that would call the OOM killer. */
int rd_pages_allocate(struct rd_region *region, struct rd_memory *mapping, struct rd_error *error);

int rd_pages_map(const struct rd_region *region, struct rd_memory *mapping, struct rd_error *error);

/* The rd_region_label() that this memory was made under, or NULL. The caller frees it. */
char *rd_pages_label(int memory_fd);
