/* SPDX-License-Identifier: MIT */
/* "Did you mean", by edit distance. */
#include "protocol/suggest.h"

#include <glib.h>
#include <string.h>

#define MAX_WORD 64

static size_t edit_distance(const char *a, const char *b, size_t b_length)
{
    size_t row[MAX_WORD + 1];

    for (size_t j = 0; j <= b_length; j++)
        row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;

        for (size_t j = 1; j <= b_length; j++) {
            size_t replace = diagonal + (g_ascii_tolower(*a) != g_ascii_tolower(b[j - 1]));

            diagonal = row[j];
            row[j] = MIN(replace, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[b_length];
}

void rd_suggestion_offer(struct rd_suggestion *suggestion, const char *candidate)
{
    size_t length = strnlen(suggestion->wrong, MAX_WORD + 1);
    size_t limit = length / 4 + 1;

    /* The distance is at least the difference in length, so a long word is never read in full. */
    if (length > MAX_WORD || strnlen(candidate, length + limit + 1) > length + limit)
        return;

    size_t distance = edit_distance(candidate, suggestion->wrong, length);

    if (distance > limit || (suggestion->best && distance >= suggestion->distance))
        return;
    suggestion->best = candidate;
    suggestion->distance = distance;
}
