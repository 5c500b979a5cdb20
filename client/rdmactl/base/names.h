/* SPDX-License-Identifier: MIT */
/* Names as people type them: either case, dashes or underscores, and sometimes misspelled. */
#pragma once

#include "client/rdmactl/base/jsonutil.h"

/* New strings: "send_cq" as in the protocol, and "send-cq" as on the command line. */
char *wire_name(const char *typed);
char *dashed_name(const char *name);

/* A new string: "qp post-send" for "qp.post_send". */
char *typed_method(const char *name);

/* An object's keys, or an array's strings. The caller frees the array; the names are borrowed. */
GPtrArray *names_of(json_object *container);

/* Prints "Did you mean ...?" with prefix before the name, if one is close. */
bool suggest(const char *typed, const GPtrArray *names, const char *prefix, bool dashed);

/* Prints "Choose from: ...". */
void list_choices(const GPtrArray *names, bool dashed);
