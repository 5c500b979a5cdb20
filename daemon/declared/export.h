/* SPDX-License-Identifier: MIT */
/* From objects back to the text of a set. */
#pragma once

#include "daemon/declared/set.h"

#define RD_EXPORTED(X) \
    X(U32, version, "Version of the format") \
    X(STRING, name, "Name of the set, if this is exactly one", .optional = true) \
    X(LIST(RAW), objects, "Entries for config.apply, each after those it refers to")
RD_RESULT(rd_exported, RD_EXPORTED);

/*
 * Fills the zeroed `exported` with one set or, if `set` is NULL, with all of them and with those
 * other objects of the daemon's user that a set could declare.
 */
void rd_export(const struct rd_set *set, struct rd_exported *exported);
