/* SPDX-License-Identifier: MIT */
/*
 * Evicted attachments. Their processes are alive and know their handles, so those must not pass to
 * others: their QPs are stopped, and nothing is destroyed. All of these need the region's lock.
 */
#pragma once

#include "daemon/region/attachment.h"

/* Marks it as evicted, also for the next run. */
void rd_eviction_begin(struct rd_attachment *attachment);

/* Finds out whether the last run has evicted it. */
void rd_eviction_inherit(struct rd_attachment *attachment);

/* On a worker: moves the QPs of newly evicted attachments to the error state. */
void rd_evictions_stop_qps(const struct rd_region *primary);
