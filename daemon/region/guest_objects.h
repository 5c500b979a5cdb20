/* SPDX-License-Identifier: MIT */
/*
 * Guest objects: other users' objects that reach a region's pages from contexts of their own, such
 * as an MR with "region". They last only while "allow" admits their owner or, if they only read,
 * "allow_read" does. All of this is for the loop.
 */
#pragma once

#include "daemon/region/region.h"

/* From the check of a call that makes an object on the region's pages. */
void rd_guest_objects_note_caller(struct rd_region *region, const struct rd_session *session);

/* From the check of a modify: plans to evict the objects that its lists are known to leave out. */
void rd_guest_objects_plan_evictions(struct rd_call *call);

/*
 * With the lock, once a modify has ended: evicts all that the lists leave out now, and wakes those
 * who wait to attach and may have been let in.
 */
void rd_guest_objects_evict_uninvited(const struct rd_region *primary);

/* Lists them in the region's shown state. */
void rd_guest_objects_show(const struct rd_object *region);
