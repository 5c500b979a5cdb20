/* SPDX-License-Identifier: MIT */
/*
 * Single values as typed on the command line. label names the option in messages. Functions return
 * an exit status, and on success a value that the caller owns.
 */
#pragma once

#include "client/rdmactl/session/session.h"

/* For any field but a struct, a list or flags. A descriptor is added to the session's. */
int value_parse(struct session *session, json_object *field, const char *label, const char *text,
                json_object **ret);

/* JSON text, @FILE, or @- for standard input. */
int value_parse_json(const char *label, const char *text, json_object **ret);

/* Whether text is true, false, yes, no, on or off. */
bool value_is_boolean(const char *text);

/* For the FILE of @FILE: a descriptor to read and close, or -1 with errno; and its name in
 * messages. */
int value_open_file(const char *path);
const char *value_file_name(const char *path);
