/* SPDX-License-Identifier: MIT */
/*
 * The lock on a set of objects: those of one device context, or an object that has no device.
 *
 * Its holder may change those objects and run one job on them. That keeps a plan valid while its
 * job runs, and lets a stalled device delay only those who need it. It is no mutex: only the loop
 * touches it, and a waiter is called back.
 */
#pragma once

#include "daemon/base/user.h"

struct rd_context;
struct rd_txn;

struct rd_waiter {
    /* Called when `holder` has the lock or, unless `outwaits_hang`, when the lock has hung. */
    void (*wake)(struct rd_waiter *waiter);
    const void *holder;
    const struct rd_user *user; /* NULL for the daemon itself */
    bool outwaits_hang;

    uint64_t round;
    GList link;
};

struct rd_lock {
    struct rd_lock *outer; /* must be taken first; may be NULL */

    /* The context that it guards, if any, which it frees when its last reference goes. */
    struct rd_context *context;
    void (*free_context)(struct rd_context *context);

    const void *holder;
    struct rd_txn *waiting_holder; /* the holder, while that waits for another lock */
    bool is_hung;                  /* the holder's job has passed its deadline */
    GQueue waiters;                /* by round */
    uint64_t round;                /* of the last waiter to get it */
};

struct rd_lock *rd_lock_new(struct rd_lock *outer);
struct rd_lock *rd_lock_ref(struct rd_lock *lock);
void rd_lock_unref(struct rd_lock *lock);

/* Takes the lock, and a reference with it, if it is free. */
bool rd_lock_try(struct rd_lock *lock, const void *holder);
void rd_lock_release(struct rd_lock *lock);

/* Queues behind the holder. Users get the lock in rotation, however many waiters each has. */
void rd_lock_wait(struct rd_lock *lock, struct rd_waiter *waiter);

/* Has waiting requests fail with ETIMEDOUT until it is released; cleanup tasks stay queued. */
void rd_lock_mark_hung(struct rd_lock *lock);
