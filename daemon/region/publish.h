/* SPDX-License-Identifier: MIT */
/*
 * Publishing: a region's bytes become final, and from then on its descriptors and keys only read.
 *
 * A draft is a region that was created with "persist": false. Only its connection can use it, and
 * it goes with that connection or with the daemon, until publishing makes it persist.
 */
#pragma once

#include "daemon/region/region.h"
#include "daemon/verbs/mr.h"

/* With the lock. */

static inline bool rd_region_is_published(const struct rd_region *region)
{
    return rd_region_state(region)->publication.published;
}

/* The access flags that it is registered with now. */
static inline uint64_t rd_region_access(const struct rd_region *region)
{
    uint64_t access = rd_region_params(region)->access;

    return rd_region_is_published(region) ? access & ~(uint64_t)RD_WRITING_ACCESS : access;
}

/*
 * On the loop: refuses new users of a region that is replaced or is another connection's draft, and
 * readers who could undo the mode that rd_region_open_read_only() sets.
 */
int rd_region_check_open(const struct rd_region *region, const struct rd_session *session,
                         struct rd_error *error);

/* On a worker: a new descriptor through which nobody can write the bytes, or a negative errno. */
int rd_region_open_read_only(const struct rd_region *region, struct rd_error *error);

/* On the loop: retries the requests that wait for this region, by its id or its name. */
void rd_region_wake_waiters(const struct rd_region *region);

/* On the loop: refuses labels with odd names or long texts. */
int rd_region_check_labels(const struct rd_call *call);
