/* SPDX-License-Identifier: MIT */
/*
 * Region objects: objects that the daemon keeps in a region's context, and that come back with it.
 *
 * An object becomes one by a REF to a region that is not `foreign`, or to another region object.
 * Its kind needs `adopt`, and parameters and a state that decode as they were encoded. Its
 * `destroy` is not called when the daemon or the device goes; `release` is, with `hw` still set,
 * and must leave the kernel's object alone.
 */
#pragma once

#include "daemon/region/handles.h"
#include "daemon/region/registration.h"

struct rd_region_object {
    struct rd_object *object;
    struct rd_handle handle;
    bool was_declared;
    bool is_missing;     /* it was stored, and has not been found */
    bool is_sought;      /* missing, and not yet reported */
    char *problem;       /* why it could not be adopted, until that is reported */
    struct rd_cost cost; /* what the kind's `adopt` has set */
};

static inline bool rd_is_region_object(const struct rd_object *object)
{
    return object->context && object->context->lender;
}

/* With the lock. Both are NULL once the object is lost. */
struct rd_registration *rd_region_object_home(const struct rd_object *object);
struct rd_region_object *rd_region_object_of(const struct rd_object *object);

/* On the loop: whether `text` is its id, its name or OWNER/NAME. */
bool rd_region_object_is_called(const struct rd_object *object, const char *text);

/* For a kind's functions, on a worker. */

/* Last in `create`: protects the handle from reaping, and stores the object. */
int rd_region_object_enter(struct rd_call *call, struct rd_handle handle);

/*
 * In `create`: makes a DevX object in such a way that a crash before rd_region_object_enter()
 * leaves no orphan. `out` takes PRM_HEADER_BYTES. After success, rd_region_object_enter() must
 * follow.
 */
int rd_region_object_create_devx(struct rd_call *call, const struct rd_bytes *in, uint8_t *out,
                                 struct rd_handle *handle);

/* In `modify`: stores the call's parameters. */
int rd_region_object_update(struct rd_call *call);

/* In `destroy`: destroys the kernel's object, and removes the record. */
int rd_region_object_destroy(struct rd_call *call);

/* For the region, with its lock. */

/* On a worker, before the context is closed. */
void rd_region_objects_let_go(struct rd_registration *registration);

/* On a worker, when the context is given up: removes what is stored of them. */
void rd_region_objects_forget(struct rd_registration *registration);

/* On a worker, after the import: adopts the stored objects, and destroys an unrecorded one. */
void rd_region_objects_adopt(struct rd_registration *registration);

/* On the loop, after any of those: brings the object graph in line with the outcome. */
void rd_region_objects_publish(struct rd_registration *registration);

/* On the loop: the next restored object that a set made, with a reference; or NULL. */
struct rd_object *rd_region_objects_take_declared(void);
