/* SPDX-License-Identifier: MIT */
/* From a frame to a json-c tree. */
#pragma once

#include "protocol/framer.h"

struct json_object;

/*
 * Parses a frame that the framer accepted, and refuses keys that json-c would merge without a
 * word. The caller owns *json, which is NULL for JSON's null. It is set after such a refusal too,
 * so that the reply can carry the request's id. `error` must be clear. The tree's strings are
 * wiped when they are freed.
 */
int rd_parse_frame(const char *text, const struct rd_frame *frame, struct json_object **json,
                   struct rd_error *error);

/* What is left to read of a frame that the framer accepted. */
struct rd_json_text {
    const char *at, *end;
};

/* Inside an object or an array: goes to the next key, value or closing bracket, and returns its
 * first byte. */
static inline char rd_skip_separators(struct rd_json_text *text)
{
    while (*text->at <= ' ' || *text->at == ',' || *text->at == ':')
        text->at++;
    return *text->at;
}

/* As rd_parse_frame(), for the value that is due in `text`. It goes past that value. */
int rd_parse_value(struct rd_json_text *text, struct json_object **json, struct rd_error *error);

/* As rd_parse_frame(), for a text that must hold exactly one value. *json is NULL after any
 * failure. */
int rd_parse_document(const char *text, size_t length, struct json_object **json,
                      struct rd_error *error);

/* A deep copy whose strings are wiped too. json_object_deep_copy() refuses such strings. */
struct json_object *rd_json_copy(struct json_object *json);
