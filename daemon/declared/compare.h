/* SPDX-License-Identifier: MIT */
/* Comparing an entry with its object, by the kind's field table. */
#pragma once

#include "daemon/declared/change.h"

/* Sets the change's action, fields, reason and modification. The entry's references must be set. */
void rd_compare(struct rd_change *change);
