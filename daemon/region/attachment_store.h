/* SPDX-License-Identifier: MIT */
/*
 * Attachments in the descriptor store. All that is known of one is encoded in its name there, so
 * attaching needs no disk.
 *
 * One that holds a primary's context is stored under the primary, whichever region it came through.
 * So its QPs are known to be in use even if that companion goes, or does not come back.
 */
#pragma once

#include "daemon/region/attachment.h"

/* On a worker, with the lock. */
int rd_attachment_store(struct rd_attachment *attachment, struct rd_error *error);
void rd_attachment_unstore(const struct rd_attachment *attachment);

/* Whether its name would last if the region that it came through were destroyed. */
bool rd_attachment_is_stored_under_primary(const struct rd_attachment *attachment);
