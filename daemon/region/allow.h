/* SPDX-License-Identifier: MIT */
/* A region's "allow" list. */
#pragma once

#include "daemon/region/region.h"

/* On the loop: refuses a list that would take undue room in the region's record. */
int rd_allow_check(const struct rd_call *call);

/* Asks the name service, so it is for workers. On failure `guests` stays as it was. */
int rd_allow_resolve(const struct rd_region_params *params, struct rd_region_guests *guests,
                     struct rd_error *error);

/* Puts the ids in the order that rd_allow_admits() needs, as rd_allow_resolve() does. */
void rd_allow_sort(struct rd_region_guests *guests);

bool rd_allow_admits(const struct rd_object *region, const struct rd_session *session);
