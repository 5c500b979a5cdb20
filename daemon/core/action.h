/* SPDX-License-Identifier: MIT */
/* The inside of a transaction: what its planner, its runner and the verbs share. */
#pragma once

#include "daemon/core/registry.h"
#include "daemon/core/txn.h"

struct rd_action;

/* Any may be NULL. */
struct rd_action_type {
    void (*prepare)(struct rd_action *action); /* on the loop, just before its job starts */
    int (*run)(struct rd_action *action);      /* on a worker */
    int (*undo)(struct rd_action *action);     /* on a worker */
    void (*commit)(struct rd_action *action);  /* it stands */
    void (*abort)(struct rd_action *action);   /* it does not: take back what planning did */
};

/* One call into a kind. A step has several when it opens a default context or cascades. */
struct rd_action {
    struct rd_call call;
    const struct rd_action_type *type;
    struct rd_txn *txn;
    size_t step;
    bool needs_device;
    void *decoded; /* the step's parameters, if this action owns them */

    /* What a change to an existing object replaced, until it is committed or aborted. */
    void *old_params;
    struct rd_cost old_cost;
    GSList *added_edges, *dropped_edges;
};

struct rd_txn {
    struct rd_txn_order order;
    GPtrArray *actions;
    GArray *step_ends; /* size_t: for each planned step, the number of actions up to its end */
    GPtrArray *turns;  /* the contexts whose turn it holds */
    struct rd_error error;

    /* Planning. */
    struct rd_context *blocked_on;
    struct rd_waiter waiter;
    struct event *pause;
    bool has_final_step;
    uint64_t reply_bytes;
    size_t reply_fds;
    GHashTable *showings; /* rd_object -> its part of reply_bytes; may be NULL */

    /* Running. The worker owns `error` and the next three while a job is under way. */
    size_t standing; /* actions that are done and not undone, from the first */
    size_t failed;   /* index of the action that failed */
    bool is_stuck;   /* an undo failed */
    bool is_undoing;
    size_t job_bound; /* where the job stops, going forward or back */
    struct rd_job job;
    atomic_size_t current; /* the action that the worker is in */
    atomic_bool is_abandoned;
    bool is_answered;
};

/* A step that has been decoded, and whose references have been looked up. */
struct rd_planned_step {
    const struct rd_method *method;
    void *params;       /* a planner takes these over by setting this to NULL */
    GArray *references; /* rd_reference */
    struct rd_object *target;
};

/* Planning functions return 0, a negative errno with txn->error set, or this, with blocked_on. */
#define RD_MUST_WAIT 1

int rd_plan_step(struct rd_txn *txn, const struct rd_step *step);
int rd_plan_create(struct rd_txn *txn, struct rd_planned_step *step);
int rd_plan_modify(struct rd_txn *txn, struct rd_planned_step *step);
int rd_plan_get(struct rd_txn *txn, struct rd_planned_step *step);
int rd_plan_call(struct rd_txn *txn, struct rd_planned_step *step);
int rd_plan_destroy(struct rd_txn *txn, struct rd_object *object, bool cascade);

int rd_plan_take_turn(struct rd_txn *txn, struct rd_context *context);

/* Appends an action, which holds a reference to the object, if there is one. */
struct rd_action *rd_plan_action(struct rd_txn *txn, const struct rd_action_type *type,
                                 const struct rd_method *method, struct rd_object *object);

/* Runs the check, if there is one, and holds the action to the order of a transaction. */
int rd_plan_check(struct rd_action *action, rd_call_fn check);

/* What a step's result counts as, unless its method or its check says more. */
#define RD_USUAL_REPLY_BYTES 1024

/* Counts the call's result, and fails with E2BIG once the reply could be too large. */
int rd_reply_size_add(struct rd_txn *txn, const struct rd_call *call);
void rd_reply_size_clear(struct rd_txn *txn);

/* Refuses references into any other context than this one. */
int rd_plan_same_context(struct rd_txn *txn, const GArray *references,
                         const struct rd_context *context);

/* Makes the action's object depend on `used`, which must live at least as long. */
int rd_plan_edge(struct rd_action *action, struct rd_object *used, const char *label,
                 const char *path);

/* Destroys the library object and frees what the kind holds. On a worker. */
int rd_action_dispose(struct rd_action *action);

/* Gives an error that a kind returned without a word its sentence. */
int rd_action_explain(struct rd_action *action, int r);

/* Runs a complete plan, and ends in rd_txn_conclude(). */
void rd_txn_run(struct rd_txn *txn);
void rd_txn_conclude(struct rd_txn *txn);
void rd_txn_answer(struct rd_txn *txn, const struct rd_txn_outcome *outcome);

/* How many steps lie wholly within the first `actions` actions. */
size_t rd_txn_steps_within(const struct rd_txn *txn, size_t actions);

static inline struct rd_action *rd_txn_action(const struct rd_txn *txn, size_t index)
{
    return txn->actions->pdata[index];
}

static inline bool rd_txn_is_sweep(const struct rd_txn *txn)
{
    return txn->order.purpose >= RD_TO_DESTROY_ABANDONED;
}
