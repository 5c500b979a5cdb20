/* SPDX-License-Identifier: MIT */
/*
 * An open device context, and the turn to use it.
 *
 * Whoever holds the turn may change the context's objects and run one job on it. That is what
 * makes a plan stay valid while its job runs, and a stalled device delay only those who need it.
 */
#pragma once

#include "daemon/base/job.h"

#include <pthread.h>

struct ibv_context;
struct rd_device;
struct rd_object;
struct rd_txn;

struct rd_waiter {
    /* `holder` has the turn now, or, for one that is not patient, the context has hung. */
    void (*wake)(struct rd_waiter *waiter);
    const void *holder;
    const struct rd_user *user; /* NULL for the daemon itself */
    bool is_patient;

    uint64_t round;
    GList link;
};

struct rd_context {
    struct rd_device *device;  /* NULL if it is only the turn of an object with no device */
    struct rd_object *object;  /* NULL for the daemon's own, and once the object is gone */
    struct ibv_context *verbs; /* opened and closed by jobs */
    bool is_default;
    size_t holders; /* sessions that keep a default context open */
    size_t live_objects;
    bool is_tearing_down;
    atomic_bool is_lost;
    bool is_hung;
    bool is_unprivileged; /* jobs on it never get the daemon's capabilities */

    /* For one with no object: tells its keeper to close it, as its device or the daemon goes. */
    void (*on_lost)(void *keeper);
    void *keeper;

    /* For one that an object with no device lends: that object's turn, which is taken first. */
    struct rd_context *within;

    /*
     * Held by a worker that destroys an object with events, and by the loop, which only ever tries
     * it, from reading an event to acknowledging it.
     */
    pthread_mutex_t event_lock;
    struct rd_event_watch *async_watch;

    const void *holder;
    struct rd_txn *waiting_holder; /* the holder, while that waits for another context's turn */
    GQueue waiters;                /* by round */
    uint64_t round;                /* of the last waiter to get the turn */
    GList device_link;
};

struct rd_context *rd_context_new(struct rd_device *device);
struct rd_context *rd_context_ref(struct rd_context *context);
void rd_context_unref(struct rd_context *context);

/* Takes the turn, and a reference with it, if it is free. */
bool rd_context_take(struct rd_context *context, const void *holder);
void rd_context_give_up(struct rd_context *context);

/* Queues behind the holder. Users get the turn in rotation, however many waiters each has. */
void rd_context_wait(struct rd_context *context, struct rd_waiter *waiter);

/* Reports that a job in it has passed its deadline. */
void rd_context_report_hang(const struct rd_context *context, const char *during);

/* Sends the impatient away, until the holder gives up the turn. */
void rd_context_hang(struct rd_context *context);

/* A job of the daemon's own that needs a context's turn. Embed it; `done` may free it. */
struct rd_task {
    const char *purpose;                   /* for the message if it hangs */
    void (*prepare)(struct rd_task *task); /* on the loop, once it has the turn; may be NULL */
    void (*run)(struct rd_task *task);
    void (*done)(struct rd_task *task); /* on the loop, still holding the turn */

    struct rd_context *context;
    struct rd_waiter waiter;
    struct rd_job job;
};

void rd_task_start(struct rd_task *task, struct rd_context *context);
