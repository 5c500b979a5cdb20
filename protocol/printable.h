/* SPDX-License-Identifier: MIT */
/*
 * Text that came from a user or a device, made safe for a terminal or a log: no character in it
 * ends a line, drives the terminal or reverses what follows. Bytes that are not UTF-8 become
 * U+FFFD.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Whether it is one of those characters. */
bool rd_is_control(gunichar character);

/* A new string, with escapes such as \x1b for them. NULL counts as empty. */
char *rd_printable(const char *text);

/* A new string: the same JSON, with escapes for those that JSON allows in a string as they are. */
char *rd_printable_json(const char *json);
