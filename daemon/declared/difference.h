/* SPDX-License-Identifier: MIT */
/* Finding the difference between what a set declares and what there is. */
#pragma once

#include "daemon/declared/change.h"

/* The caller clears the difference whatever the outcome. */
int rd_difference_find(struct rd_difference *difference, struct rd_error *error);
void rd_difference_clear(struct rd_difference *difference);
