/* SPDX-License-Identifier: MIT */
/* Reading the marks in which an attacher says which handles it holds. For workers. */
#pragma once

#include "daemon/region/attachment.h"

#define RD_HELD_NOW (RD_HELD - 1)

/* Reads all but the marks themselves. False if it is untracked. */
bool rd_marks_read_head(const struct rd_attachment *attachment, struct rd_marks *head);

/*
 * Adds to the set the handles that it holds, or has given up with a later ticket than `since`.
 * False if it is untracked, and may hold others.
 */
bool rd_marks_collect(const struct rd_attachment *attachment, uint64_t since, GHashTable *handles);

/* While they are frozen, a handle that was seen held stays the attacher's. */
void rd_marks_freeze(const struct rd_attachment *attachment, bool is_frozen);
