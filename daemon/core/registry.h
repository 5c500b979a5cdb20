/* SPDX-License-Identifier: MIT */
/* Every kind, method and event type, gathered from the modules at start. */
#pragma once

#include "daemon/core/kind.h"

/* What KIND.create takes besides the kind's own parameters. */
#define RD_CREATION(X) \
    X(REF(context), context, "Context to create it in") \
    X(DEVICE, device, "Device, by name, PCI address, GUID or netdev") \
    X(STRING, name, "A name for it, unique among your objects", .min = 1, .max = 128) \
    X(BOOL, persist, "Keep it when this connection closes")
RD_PARAMS(rd_creation, RD_CREATION);

/* Refuses a "name" that could be taken for an id or a path. */
int rd_check_object_name(const char *name, struct rd_error *error);

#define RD_TARGET(X) X(REF(any), id, "Id or name of the object", .required = true)
RD_PARAMS(rd_target, RD_TARGET);

#define RD_DESTRUCTION(X) \
    X(INLINE(rd_target), target, "") \
    X(BOOL, cascade, "First destroy all that depends on it") \
    X(BOOL, force, "Destroy it even while processes use it")
RD_PARAMS(rd_destruction, RD_DESTRUCTION);

#define RD_DESTROYED(X) X(LIST(STRING), destroyed, "Ids of the objects destroyed, in that order")
RD_RESULT(rd_destroyed, RD_DESTROYED);

/* The records derived from a kind's tables. */
struct rd_layout {
    const struct rd_record *create; /* the kind's parameters, then an rd_creation */
    size_t creation_offset;
    const struct rd_record *modify; /* the kind's parameters, all optional, then an rd_target */
    const struct rd_record *get;
    const struct rd_record *destroy;
    const struct rd_record *shown_params; /* those that the state does not hide */
    const struct rd_method *destroy_method;
};

/* Every RD_MODULE() of the program; ends with NULL. */
extern const struct rd_module *const rd_modules[];

/* Calls that hook of every module that has it. */
#define RD_TELL_MODULES(hook, ...) \
    do { \
        for (const struct rd_module *const *module = rd_modules; *module; module++) { \
            if ((*module)->hook) \
                (*module)->hook(__VA_ARGS__); \
        } \
    } while (0)

/* `modules` ends with NULL. */
void rd_registry_build(const struct rd_module *const *modules);

/* Fails with "method not found" and a suggestion. */
const struct rd_method *rd_method_find(const char *name, struct rd_error *error);
const struct rd_record *rd_method_params(const struct rd_method *method);

const struct rd_kind *rd_kind_find(const char *name);
const struct rd_layout *rd_kind_layout(const struct rd_kind *kind);

/* The kinds that have rd_lender_ops. */
const GPtrArray *rd_kinds_with_guests(void);

/* The create method of the kind that opens contexts. */
const struct rd_method *rd_context_opener(void);

const struct rd_event_type *rd_event_type_find(const char *name);

/* Each sorted by name. */
const GPtrArray *rd_all_methods(void);
const GPtrArray *rd_all_groups(void); /* rd_group, for the kinds too */
const GPtrArray *rd_all_event_types(void);
