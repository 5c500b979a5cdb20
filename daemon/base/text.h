/* SPDX-License-Identifier: MIT */
/* Text in blocks, so that a large reply is neither copied nor held in one piece. */
#pragma once

#include <glib.h>

/* A zeroed one is empty. */
struct rd_text {
    GQueue blocks; /* GBytes */
    size_t block_bytes;
    GString *tail; /* follows the blocks; may be NULL */
};

/*
 * The string to append to. It may be a new, empty one, so call this only where no comma is due: the
 * JSON writer looks at the last byte to decide on one.
 */
GString *rd_text_tail(struct rd_text *text);

/* Takes over the reference. */
void rd_text_add_block(struct rd_text *text, GBytes *block);

/* Appends `from`, and leaves it empty. */
void rd_text_move(struct rd_text *to, struct rd_text *from);

size_t rd_text_length(const struct rd_text *text);

/* The first block, or else the tail. The text must not be empty. */
const char *rd_text_first(const struct rd_text *text, size_t *length);
void rd_text_drop_first(struct rd_text *text);

void rd_text_clear(struct rd_text *text);
