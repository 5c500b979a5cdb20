/* SPDX-License-Identifier: MIT */
/* A region on one device: an MR, on a context and a PD that are its own or its primary's. */
#pragma once

#include "daemon/base/memory.h"
#include "daemon/region/orphans.h"
#include "daemon/region/region.h"

/* What it takes to find a registration again after a restart. */
#define RD_REGISTRATION_KEYS(X) \
    X(STRING, device, "The device's name when it was last seen", .required = true) \
    X(GUID, node_guid, "Its GUID", .required = true) \
    X(STRING, pci_address, "Its PCI address, if it is a virtual function", .optional = true) \
    X(U32, epoch, "Tells this context from earlier ones; 0 if it is not shared", .required = true) \
    X(U32, pd_handle, "The kernel's handle for the PD", .required = true) \
    X(U32, mr_handle, "The kernel's handle for the MR", .required = true) \
    X(U32, lkey, "Key for local access", .required = true) \
    X(U32, rkey, "Key for remote access", .required = true)
RD_RESULT(rd_registration_keys, RD_REGISTRATION_KEYS);

struct rd_registration {
    struct rd_region *region;
    struct rd_registration_keys keys;

    struct rd_registration *primary; /* itself, or the one whose context and PD it uses */
    GPtrArray *companions;           /* the others that use its own */

    struct rd_context *context; /* NULL while it has no device; set on the loop only */
    struct ibv_pd *pd;
    struct ibv_mr *mr; /* NULL unless the region is registered */

    /* Of the context, and so only in a primary. */
    int inherited_fd;    /* the context of the last run, until it is imported; else -1 */
    GArray *own_handles; /* the daemon's, which a reap spares */
    GPtrArray *objects;  /* rd_region_object, oldest first */
    bool has_unreadable_objects;
    bool needs_reap;
    uint32_t leftovers;
    struct rd_orphans orphans;

    struct rd_error problem;

    /* Only for the loop: what was last announced, and when to try again after a failure. */
    bool was_registered;
    uint32_t announced_leftovers;
    unsigned int failures;
};

/* On the loop. */

/* Adds one to the region, which frees it. */
struct rd_registration *rd_registration_add(struct rd_region *region, const char *device_name,
                                            uint64_t node_guid);
void rd_registration_free(struct rd_registration *registration);

/* Gives it a context on this device, a new one or its primary's; with NULL, takes that away. */
void rd_registration_place(struct rd_registration *registration, struct rd_device *device);

/* The usable device with its GUID and, if several have that, its name; or NULL. */
struct rd_device *rd_registration_find_device(const struct rd_registration *registration);

bool rd_registration_is_on(const struct rd_registration *registration,
                           const struct rd_device *device);

/* With the region's lock. */

static inline bool rd_registration_is_live(const struct rd_registration *registration)
{
    return registration->mr && registration->context && !registration->context->is_lost;
}

static inline bool rd_registration_is_shared(const struct rd_registration *registration)
{
    return registration->keys.epoch != 0;
}

/* Whether the last run has left it an MR that is yet to be imported. */
bool rd_registration_is_inherited(const struct rd_registration *registration);

/*
 * On a worker. Failures are described in `problem`, and leave it closed. A companion neither opens
 * nor closes the context, and a primary closes and forgets its companions along with itself.
 */

/* Opens the context and registers the mapped region in it. */
int rd_registration_create(struct rd_registration *registration, const struct rd_memory *mapping);

/* Imports the last run's context. After ESTALE that is impossible, and it has been dropped. */
int rd_registration_import(struct rd_registration *registration);

/* Closes the daemon's hold on the context. The MR stays for as long as others hold it. */
void rd_registration_close(struct rd_registration *registration);

/* Destroys every memory window in the context of one that is registered. */
void rd_registration_destroy_windows(const struct rd_registration *registration);

/* Destroys the MR for every attacher, and closes. */
void rd_registration_revoke(struct rd_registration *registration);

/* Hands a shared context to the descriptor store, and takes it out again. */
int rd_registration_keep(struct rd_registration *registration, struct rd_error *error);
void rd_registration_forget(struct rd_registration *registration);

/* Takes over the stored context of the last run, if there is one. */
void rd_registration_inherit(struct rd_registration *registration);
