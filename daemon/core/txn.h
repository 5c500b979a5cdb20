/* SPDX-License-Identifier: MIT */
/*
 * Transactions. Nearly every request is one, most of them of a single step.
 *
 * A transaction first plans: it takes the turn of each context it needs, checks every step, and
 * enters and charges the objects it will create. Then it runs the plan as jobs, undoing it if a
 * step fails. Last it publishes what stands, which cannot fail.
 */
#pragma once

#include "daemon/core/kind.h"

struct rd_txn;

struct rd_step {
    const struct rd_method *method;
    struct json_object *params;
    struct rd_object *object; /* a sweep names its victim here, and gives no parameters */
};

enum rd_purpose {
    RD_FOR_CLIENT,
    RD_FOR_DRY_RUN,
    /* Sweeps. They wait for as long as the device takes, and skip what has gone already. */
    RD_TO_DESTROY_ABANDONED,
    RD_TO_CLOSE_IF_IDLE,
    RD_TO_RELEASE_LOST, /* frees what the objects hold, but keeps them */
};

struct rd_txn_outcome {
    struct rd_error *error; /* NULL on success; the callback may take its contents */
    size_t failed_step;
    size_t completed_steps;   /* how many stand, from the first */
    struct rd_object *failed; /* the object of the action that failed, if it had one */
    bool is_time_out;         /* the worker is still at it, so no result can be read */
};

/* All that it points to must last until `finished`. */
struct rd_txn_order {
    enum rd_purpose purpose;
    struct rd_session *session; /* NULL for a sweep */
    const struct rd_step *steps;
    size_t step_count;
    const int *fds;
    size_t fd_count;
    bool any_case;       /* of enum names */
    bool writes_results; /* then the plan is refused if they could not fit one reply */

    /* Each is called once, maybe before rd_txn_start() returns. A time-out comes between them. */
    void (*answered)(void *data, struct rd_txn *txn, const struct rd_txn_outcome *outcome);
    void (*finished)(void *data);
    void *data;
};

void rd_txn_start(const struct rd_txn_order *order);

/* From `answered`: appends the result of a step that stands, and moves its descriptors to `fds`. */
void rd_txn_write_result(struct rd_txn *txn, size_t step, GString *out, GArray *fds);
