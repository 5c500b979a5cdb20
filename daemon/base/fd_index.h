/* SPDX-License-Identifier: MIT */
/*
 * The index of the descriptor store: a memfd, itself in the store, that gives each slot's name.
 *
 * A row lies within one page and is written by one call, so a crash leaves it old or new.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Its label in the store, which also tells the version of this layout. */
#define RD_FD_INDEX_LABEL "#index-1"

struct rd_fd_row {
    char name[255];       /* empty in a free row */
    uint8_t reports_loss; /* see rd_fd_store_put_tracked() */
};

/* An empty index, or a negative errno. */
int rd_fd_index_new(void);

/* False past the last row. */
bool rd_fd_index_read(int index_fd, uint32_t slot, struct rd_fd_row *row);

/* The name "" frees the row. */
int rd_fd_index_write(int index_fd, uint32_t slot, const char *name, bool reports_loss);
