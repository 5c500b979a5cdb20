/* SPDX-License-Identifier: MIT */
/* Reading the marks in which an attacher says which handles it holds. For workers. */
#pragma once

#include "daemon/region/attachment.h"

#define RD_HELD_NOW (RD_HELD - 1)

/* Reads the header of the marks. False if the attacher is untracked: it keeps none. */
bool rd_marks_read_head(const struct rd_attachment *attachment, struct rd_marks *head);

/*
 * Adds to the set the handles that it holds, or gave up in a command whose ticket (its sequence
 * number) is above `since`. False if it is untracked, and may hold others.
 */
bool rd_marks_collect(const struct rd_attachment *attachment, uint64_t since, GHashTable *handles);

/* While they are frozen, the attacher does not give up a handle that was seen as held. */
void rd_marks_freeze(const struct rd_attachment *attachment, bool is_frozen);
