/* SPDX-License-Identifier: MIT */
/* Values as people read them. Each format_ function returns a new string. */
#pragma once

#include "client/rdmactl/base/jsonutil.h"
#include "client/rdmactl/base/term.h"

/* On one line, in its field's units; NULL for null and for an empty list or string. */
char *format_value(json_object *field, json_object *value);

/* The same for a member of a struct. */
char *format_member(json_object *field, json_object *object, const char *name);

char *format_size(uint64_t bytes);
char *format_bit_rate(double bits_per_second);
char *format_link_rate(uint64_t mbps);
char *format_duration(uint64_t seconds);

/* An RFC 3339 time in the local zone, to the millisecond. */
char *format_time(const char *text);

/* "pd:3 (name)", or "pd:3". */
char *format_label(json_object *object);

/* "1 step", "2 steps". */
char *format_count(size_t count, const char *noun);

/* The colour of a state or an event type, such as "active" or "port_err". */
enum style style_of_word(const char *word);
enum style style_of_value(json_object *field, json_object *value);

/* As one word of a shell's command line, quoted only if it must be. Interned, and so not freed. */
const char *shell_word(const char *text);
