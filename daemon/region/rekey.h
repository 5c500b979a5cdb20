/* SPDX-License-Identifier: MIT */
/*
 * Giving a region new MRs for rd_region_access(), in two steps around the writing of its record.
 * Both the old and the new MRs exist meanwhile, so after a crash the record's keys are found, and
 * the others are reaped. ibv_rereg_mr() would not do: it refuses an MR that was imported.
 */
#pragma once

#include "daemon/region/region.h"

struct rd_rekeying;

/* On a worker, with the lock. NULL after a failure, which changes nothing. */
struct rd_rekeying *rd_rekey_begin(struct rd_region *region, struct rd_error *error);

/* Destroys the old MRs if `stands` is true, and otherwise the new ones. Frees `rekeying`. */
void rd_rekey_end(struct rd_rekeying *rekeying, bool stands);
