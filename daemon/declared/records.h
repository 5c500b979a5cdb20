/* SPDX-License-Identifier: MIT */
/* Sets that were applied by hand, in the state directory. */
#pragma once

#include "daemon/declared/set.h"

/* At start: adds each stored set to the table, as in force. */
void rd_records_load(void);

/* False if the folder could not be listed, so that the table may lack stored sets. */
bool rd_records_were_listed(void);

/* At start: takes this body, or with NULL none, in place of what the set's record says. */
void rd_set_record_adopt(struct rd_set *set, struct json_object *body);

/* The caller owns what these two return. The body of NULL is NULL. */
char *rd_set_record_name(const char *set_name);
struct json_object *rd_set_record_body(const struct rd_declaration *declaration);

/* The reverse of rd_set_record_body(), as rd_declaration_decode(). It migrates older bodies. */
struct rd_declaration *rd_set_record_decode(struct json_object *body, const char *name,
                                            GArray *faults);

/* Writes the record, or with `body` NULL removes it. It can block. */
int rd_set_record_store(const char *record, const char *body, struct rd_error *error);
