/* SPDX-License-Identifier: MIT */
/* From records to JSON Schema, for the OpenRPC document. The caller owns what these return. */
#pragma once

#include "protocol/field.h"

/* Requests accept more forms of a value than replies use, and replies may gain fields and names. */
enum rd_direction {
    RD_INPUT,
    RD_OUTPUT,
};

/* The records inside it go to `components`, the document's named schemas. */
struct json_object *rd_schema_record(struct json_object *components, const struct rd_record *record,
                                     enum rd_direction direction);

/* Adds the record itself to `components` too, and refers to it. */
struct json_object *rd_schema_reference(struct json_object *components,
                                        const struct rd_record *record,
                                        enum rd_direction direction);

/* The record as an OpenRPC parameter list. */
struct json_object *rd_schema_params(struct json_object *components,
                                     const struct rd_record *record);

/* Shorthands for building the document. */
void rd_json_add_string(struct json_object *object, const char *key, const char *text);
void rd_json_add_bool(struct json_object *object, const char *key, bool value);
struct json_object *rd_json_add_object(struct json_object *object, const char *key);
struct json_object *rd_json_add_array(struct json_object *object, const char *key);
