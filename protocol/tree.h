/* SPDX-License-Identifier: MIT */
/*
 * Builds json-c trees from the reader's tokens. json-c's own parser would silently merge duplicate
 * keys, and leave copies of secrets in freed memory. The strings of these trees are wiped when
 * freed.
 */
#pragma once

#include "protocol/reader.h"

struct json_object;

/*
 * Builds the tree of a frame that the reader accepted. `error` must be clear. The caller owns
 * *json, which is NULL for JSON's null. A key that is repeated or has a NUL is an error, but *json
 * is set then too, so that the reply can carry the request's id.
 */
int rd_tree_build(const char *text, const struct rd_frame *frame, struct json_object **json,
                  struct rd_error *error);

/* Checks that `text` is exactly one JSON value, and builds its tree. *json is NULL on failure. */
int rd_tree_parse(const char *text, size_t length, struct json_object **json,
                  struct rd_error *error);

/* A deep copy whose strings are wiped too. json_object_deep_copy() refuses such strings. */
struct json_object *rd_json_copy(struct json_object *json);
