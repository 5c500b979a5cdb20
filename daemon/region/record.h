/* SPDX-License-Identifier: MIT */
/*
 * What is stored of a region, and bringing it back after a restart.
 *
 * While a region's descriptors go into the store, and while they come out, its record lies in the
 * folder "unfinished", and the next run removes what it finds there. So descriptors with no record
 * at all are not left by a crash, and are held. Without a store, the record serves only to report
 * the loss: see recovery/unkept.h.
 */
#pragma once

#include "daemon/region/region.h"

/* Whether there is both a descriptor store and a state directory. */
bool rd_regions_are_kept(void);

/* The name of one of the region's descriptors in the store. The caller frees it. */
char *rd_record_fd_name(const struct rd_region *region, const char *format, ...)
    G_GNUC_PRINTF(2, 3);

/* The same for one context of the region with this number. */
char *rd_record_context_name(uint64_t number, uint32_t epoch);

/* Whether the descriptor store has that context. */
bool rd_record_has_context(uint64_t number, uint32_t epoch);

/*
 * On the loop: ESTALE if a region that is not restored has this name, which may be NULL. A new one
 * would give applications zeroes in place of their data. Whose it was may not be known, so this
 * holds for every user.
 */
int rd_record_check_name(const char *name, struct rd_error *error);

/* On a worker. */
int rd_record_create(struct rd_region *region, struct rd_error *error);
int rd_record_update(const struct rd_region *region, const struct rd_region_params *params,
                     struct rd_error *error);
/* An update that also moves a draft's record out of "unfinished", and ends its being a draft. */
int rd_record_commit(struct rd_region *region, struct rd_error *error);
int rd_record_remove(const struct rd_region *region, struct rd_error *error);
void rd_record_drop_descriptors(const struct rd_region *region);

/* At start. */
void rd_records_restore(void);
