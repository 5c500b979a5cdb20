/* SPDX-License-Identifier: MIT */
/* Destroying what a crash has left on the losing side of an apply; see recovery/discard.h. */
#pragma once

#include <stdbool.h>

/* Destroys those that are back, and then has the unsettled sets tried. False if there is none. */
bool rd_discarded_destroy(void);

void rd_discarded_stop(void);
