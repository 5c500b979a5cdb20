/* SPDX-License-Identifier: MIT */
/* From a value to JSON, by its record. */
#pragma once

#include "protocol/field.h"

struct rd_encoder {
    GString *out;
    /* Gives the text for a REF. Needed only for records that have one. */
    const char *(*format_ref)(const struct rd_object *object);
    /* Takes over the OWNED_FD fields, each of which is written as its index here. */
    GArray *fds;
};

/* Appends an object. */
void rd_encode(const struct rd_encoder *encoder, const struct rd_record *record, const void *value);

/* Appends only its members, so that several records can make up one object. */
void rd_encode_members(const struct rd_encoder *encoder, const struct rd_record *record,
                       const void *value);

/* Appends one field's value, without its key. */
void rd_encode_field(const struct rd_encoder *encoder, const struct rd_field *field,
                     const void *value);

/* Whether replies can ever show the field: secrets and borrowed descriptors never appear. */
bool rd_field_readable(const struct rd_field *field);
