/* SPDX-License-Identifier: MIT */
/* Reading and checking what a set declares. */
#pragma once

#include "daemon/declared/declaration.h"

/* NULL after adding to `faults`, at most one for each entry. */
struct rd_declaration *rd_declaration_new(const struct rd_set_text *text, const char *default_name,
                                          GArray *faults);

/* The same from a file's JSON. */
struct rd_declaration *rd_declaration_decode(struct json_object *json, const char *default_name,
                                             GArray *faults);
