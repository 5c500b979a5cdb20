/* SPDX-License-Identifier: MIT */
/* The references among a set's entries. */
#pragma once

#include "daemon/declared/declaration.h"

/* Puts each entry after those it refers to. Circles and references to a wrong kind are faults. */
void rd_order_entries(struct rd_declaration *declaration, GArray *faults);

/* ENOENT for a reference that leads nowhere, with the nearest name in `declaration`, if any. */
int rd_refuse_dangling(const struct rd_declaration *declaration, const struct rd_entry *entry,
                       const struct rd_reference *reference, struct rd_error *error);
