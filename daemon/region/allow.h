/* SPDX-License-Identifier: MIT */
/* A region's "allow" list. */
#pragma once

#include "daemon/region/region.h"

/* On the loop: refuses a list that would take undue room in the region's record. */
int rd_allow_check(const struct rd_call *call);

/* Asks the name service, so it is for workers. On failure `guests` stays as it was. */
int rd_allow_resolve(const struct rd_region_params *params, struct rd_region_guests *guests,
                     struct rd_error *error);

/* On the loop: the same for a live region's new list, or false if that has a name that is new. */
bool rd_allow_predict(const struct rd_object *region, const struct rd_region_params *params,
                      struct rd_region_guests *guests);

/* `groups` has gid_t, and may be NULL. */
bool rd_allow_includes(const struct rd_region_guests *guests, uid_t uid, const GArray *groups);

bool rd_allow_admits(const struct rd_object *region, const struct rd_session *session);
