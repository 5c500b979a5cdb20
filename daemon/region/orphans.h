/* SPDX-License-Identifier: MIT */
/* Orphans: the objects in a shared context that neither the daemon nor a live attacher holds. */
#pragma once

#include "protocol/error.h"

#include <stdint.h>

struct rd_registration;

/* What the last reap had to leave for later. All zero if it was completed. */
struct rd_orphans {
    unsigned int deferrals; /* in a row, since an attachment last ended */
    uint32_t count;         /* includes the objects of live attachers that are untracked */
    uint32_t uars;          /* the UARs among those, beyond what such attachers are likely to use */
};

/* These take a primary's registration, on a worker with the region's lock. */

/* Destroys the orphans if it can identify them for certain, and otherwise counts them. */
void rd_orphans_reap(struct rd_registration *home);

/* Refuses another attacher while earlier ones have left too many objects behind. */
int rd_orphans_check_room(const struct rd_registration *home, struct rd_error *error);
