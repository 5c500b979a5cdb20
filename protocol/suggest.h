/* SPDX-License-Identifier: MIT */
/* "Did you mean": the known word nearest to a wrong one. */
#pragma once

#include <stddef.h>

/* Set `wrong`, offer every candidate, then read `best`: NULL if none was near. */
struct rd_suggestion {
    const char *wrong;
    const char *best;
    size_t distance;
};

void rd_suggestion_offer(struct rd_suggestion *suggestion, const char *candidate);
