/* SPDX-License-Identifier: MIT */
/* A region's "allow" list. */
#pragma once

#include "daemon/region/region.h"

/* Asks the name service, so it is for workers. On failure `guests` stays as it was. */
int rd_allow_resolve(const struct rd_region_params *params, struct rd_region_guests *guests,
                     struct rd_error *error);

bool rd_allow_admits(const struct rd_object *region, const struct rd_session *session);
