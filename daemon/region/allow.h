/* SPDX-License-Identifier: MIT */
/* A region's "allow" and "allow_read" lists. */
#pragma once

#include "daemon/region/region.h"

enum rd_admission {
    RD_NOT_ADMITTED,
    RD_MAY_READ,
    RD_MAY_WRITE,
};

/* On the loop: refuses a list that would take undue room in the region's record. */
int rd_allow_check(const struct rd_call *call);

/* Asks the name service, so it is for workers. On failure `guests` stays as it was. */
int rd_allow_resolve(const struct rd_region_params *params, struct rd_region_guests *guests,
                     struct rd_error *error);

/* On the loop: the same from the ids that the region already has. False if a name is new. */
bool rd_allow_predict(const struct rd_object *region, const struct rd_region_params *params,
                      struct rd_region_guests *guests);

/* `groups` has gid_t, and may be NULL. */
enum rd_admission rd_allow_admission(const struct rd_region_guests *guests, uid_t uid,
                                     const GArray *groups);

/* The rest is for the loop, and reads the region's shown state. */

bool rd_allow_admits(const struct rd_object *region, const struct rd_session *session);

/* For a session that sees the region: whether that is only through "allow_read". */
bool rd_allow_is_reader(const struct rd_object *region, const struct rd_session *session);

/* A method's check that refuses such a session, which must not reach the shared context. */
int rd_allow_check_not_reader(struct rd_call *call);
