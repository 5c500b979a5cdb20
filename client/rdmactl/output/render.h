/* SPDX-License-Identifier: MIT */
/* Any result for people to read, laid out from its schema. */
#pragma once

#include "client/rdmactl/base/jsonutil.h"
#include "client/rdmactl/base/table.h"

/* Indented, on standard output. */
void render_json(json_object *value);

/* A struct as aligned "name: value" lines, with nested structs and lists below them. */
void render_record(json_object *field, json_object *record, int indent);

/* A list of structs as a table of the fields marked as columns, or else of all. */
void render_table(json_object *item_field, json_object *items, int indent);

/* For tables with columns of their own choosing, taken from a struct's fields. */
void render_column(Table *table, json_object *field, const char *name);
void render_cell(Table *table, json_object *field, json_object *record, const char *name);

/* What suits the method's verb and the shape of its result. */
void render_result(const char *method, json_object *result);
