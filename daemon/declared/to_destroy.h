/* SPDX-License-Identifier: MIT */
/* The objects that an apply has to destroy. */
#pragma once

#include "daemon/declared/change.h"

/* Once every entry has its change: adds the destroys, and fills `to_destroy`. */
int rd_find_to_destroy(struct rd_difference *difference, struct rd_error *error);

/* A lost object is left to pending_destroy.h, since others may still use it. */
static inline bool rd_is_destroy_deferred(const struct rd_object *object)
{
    return rd_object_is_lost(object) && !object->kind->lender;
}
