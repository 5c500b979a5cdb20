/* SPDX-License-Identifier: MIT */
/* Destroying the objects that an apply cut short by a crash has left; see recovery/discard.h. */
#pragma once

#include <stdbool.h>

/* Destroys those that are restored, and then re-applies unsettled sets. False if there is none. */
bool rd_discarded_destroy(void);

void rd_discarded_stop(void);
