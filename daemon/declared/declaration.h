/* SPDX-License-Identifier: MIT */
/* What a set says, checked as far as that is possible without a device. */
#pragma once

#include "common/files/document.h"
#include "daemon/core/registry.h"
#include "protocol/decode.h"

#define RD_SET_FORMAT 1

#define RD_SET_TEXT(X) \
    X(U32, version, "Version of the format, which is 1", .min = 1) \
    X(STRING, name, "Name of the set", .min = 1, .max = 128) \
    X(LIST(JSON), objects, \
      "In any order, each with its \"kind\", a \"name\" and the parameters of KIND.create", \
      .required = true)
RD_PARAMS(rd_set_text, RD_SET_TEXT);

struct rd_entry {
    size_t index; /* in "objects" */
    const struct rd_kind *kind;
    const char *name;
    struct json_object *params; /* for KIND.create */
    char *meaning;              /* canonical text to compare by; omits .any_if_undeclared */

    /* `params`, decoded. Set its references afresh before comparing it with an object. */
    void *value;
    GArray *references;          /* rd_reference */
    struct rd_object *stand_ins; /* for each reference, an object with only a name and a context */

    GList in_force_link, wanted_link; /* for the indices in set.c */
};

struct rd_declaration {
    char *name;
    GPtrArray *entries; /* each after those it refers to */
    GHashTable *by_name;
    struct json_object *objects; /* as they were given */
    struct rd_document source;   /* all zeroes unless the daemon read it from a file */
};

/* An array of rd_error that clears them. */
GArray *rd_faults_new(void);

/* These four accept NULL. */
struct rd_declaration *rd_declaration_ref(struct rd_declaration *declaration);
void rd_declaration_unref(struct rd_declaration *declaration);
struct rd_entry *rd_declaration_find(const struct rd_declaration *declaration, const char *name);
bool rd_declares_alike(const struct rd_declaration *declaration, const struct rd_entry *entry);

static inline size_t rd_declaration_size(const struct rd_declaration *declaration)
{
    return declaration ? declaration->entries->len : 0;
}

/* Walks the entries of a declaration, which may be NULL. */
#define RD_EACH_ENTRY(entry, of) \
    RD_EACH_IN (rd_entry, entry, (of) ? (of)->entries : &(GPtrArray){0})

static inline struct rd_reference *rd_entry_reference(const struct rd_entry *entry, size_t index)
{
    return &g_array_index(entry->references, struct rd_reference, index);
}

static inline const struct rd_creation *rd_entry_creation(const struct rd_entry *entry)
{
    return (void *)((char *)entry->value + rd_kind_layout(entry->kind)->creation_offset);
}

void rd_entry_point_at_stand_ins(const struct rd_entry *entry);

/* The reference that decides the entry's context; NULL if "device" does, or it needs none. */
const struct rd_reference *rd_entry_anchor(const struct rd_entry *entry);

/* Adds the entry's name and its place in "objects" to an error about its parameters. */
int rd_entry_blame(const struct rd_entry *entry, struct rd_error *error);

/* The first secret or descriptor that the value has, at any depth; a set can hold neither. */
const struct rd_field *rd_undeclarable_field(const struct rd_record *record, const void *value);

/* The user who owns all declared objects: the daemon's own. */
struct rd_user *rd_declaring_user(void);

/* That user's object of this name, or NULL. */
struct rd_object *rd_declared_object(const char *name);

/* How a set refers to the object. It lasts until the next call. */
const char *rd_format_declared(const struct rd_object *object);
