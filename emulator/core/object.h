/* SPDX-License-Identifier: MIT */
/* What all device objects have: a handle in a context, a number on the device, and users. */
#pragma once

#include "emulator/core/channel.h"
#include "emulator/core/memory.h"

struct object;

struct object_type {
    const char *name; /* in the dump */
    size_t size;      /* of the struct that begins with a struct object */
    uint16_t uverbs_id;
    /* Types that name the same space draw their numbers from one pool. Default: @name. */
    const char *space;
    enum attribute limit; /* how many a device holds, if that is limited */
    /* What `inject` calls the destruction of a DevX object of this type. */
    const char *destroy_command;

    /* All optional. @release is also called for objects whose creation failed half way. */
    bool (*is_busy)(const struct object *object);
    void (*release)(struct object *object);
    /* Serves its queues after a doorbell. Returns whether to be called again without one. */
    bool (*service)(struct object *object);
    void (*dump)(const struct object *object, json_object *to);
};

struct object {
    const struct object_type *type;
    struct context *context;
    struct device *device;
    struct process *creator; /* whose memory holds its queues */
    pid_t thread;            /* that made it; 0 stands for the main one */
    uint32_t handle;
    uint32_t number; /* the QPN, CQN, PDN...; never 0 */
    uint32_t span;   /* how many numbers it takes */
    bool is_raw;     /* of a type that the verbs have too, but made by a firmware command */
    unsigned users;
    GPtrArray *uses;
    struct event_source async;
};

GHashTable *object_spaces_new(void);

/* Returns a zeroed object with @span numbers, or NULL when the device holds no more. */
void *object_new(struct context *context, const struct object_type *type, struct process *creator,
                 uint32_t span);
/* The uverbs object type that the kernel would give its handle. */
uint16_t object_uverbs_id(const struct object *object);
bool object_is_busy(const struct object *object);
void object_destroy(struct object *object);
/* Destroys each object before those that it uses. */
void object_destroy_all(struct context *context);

/* Keeps @used, which may be NULL, from being destroyed while @user lasts. Returns @used. */
void *object_use(void *user, void *used);
void object_unuse(void *user, void *used);

/* These return NULL for an object of another type; a NULL @type takes any. */
void *object_by_handle(const struct context *context, uint64_t handle,
                       const struct object_type *type);
void *object_by_number(const struct device *device, const struct object_type *type,
                       uint64_t number);
/* Any object in a number space. */
void *object_in_space(const struct device *device, const char *space, uint64_t number);

/* In no order. The caller frees the list. */
GList *objects_of_type(const struct device *device, const struct object_type *type);

void object_dump(const struct object *object, json_object *objects);
/* The number of @object, or null. */
void dump_reference(json_object *to, const char *key, const void *object);
