/* SPDX-License-Identifier: MIT */
/*
 * The protocol's description, built into the program. A "field" is a JSON schema with an x-type,
 * and a "record" one with properties. What is returned is borrowed unless a comment says otherwise,
 * and a NULL field stands for a value that the schema does not know.
 */
#pragma once

#include "client/rdmactl/base/jsonutil.h"

enum schema_section {
    SCHEMA_METHODS,
    SCHEMA_GROUPS,
    SCHEMA_EVENTS,
    SCHEMA_RECORDS,
};

struct schema_entry {
    enum schema_section section;
    const char *name;
    const char *json;
    json_object *parsed; /* NULL until it is needed */
};

/* Generated from protocol/openrpc.json; ends with a NULL name. */
extern const struct schema_entry schema_entries[];

/* Adds what another OpenRPC document has and this one lacks. What was borrowed stays valid. */
void schema_extend(json_object *document);

/* Parses an entry on first use. NULL if there is none. */
json_object *schema_find(enum schema_section section, const char *name);

/* The names that start with prefix, without it. The caller frees the array. */
GPtrArray *schema_names(enum schema_section section, const char *prefix);

/* A method's parameters as a record. */
json_object *schema_params(json_object *method);

/* The field that describes a method's result. */
json_object *schema_result(const char *method);

/* The x-type; "json" for NULL. */
const char *field_type(json_object *field);
bool field_is(json_object *field, const char *type);

/* Follows references to the record of a struct. */
json_object *field_record(json_object *field);

/* An object of a struct's fields by name, and one of them. */
json_object *field_members(json_object *field);
json_object *field_member(json_object *field, const char *name);

/* The field of a list's items, or the field itself if it is not a list. */
json_object *field_item(json_object *field);

/* The array of names of an enum or of flags. */
json_object *field_choices(json_object *field);
