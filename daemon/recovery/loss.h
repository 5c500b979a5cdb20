/* SPDX-License-Identifier: MIT */
/* Losses: stored objects that did not come back. Each is reported until an admin clears it. */
#pragma once

#include "daemon/core/event.h"

enum rd_loss_state {
    RD_LOSS_HELD,  /* it is left as it is, and may yet be restored */
    RD_LOSS_GONE,  /* it has gone, though the host has stayed up */
    RD_LOSS_ENDED, /* it has gone with a reboot, as everybody expects */
    RD_LOSS_STATES,
};

extern const struct rd_name rd_loss_states[];

#define RD_LOSS_REPORT(X) \
    X(STRING, id, "The id that it had; object:NUMBER if its kind is unknown", .column = true) \
    X(STRING, name, "Its name; null if it had none, or that is unknown", .nullable = true, \
      .column = true) \
    X(STRING, owner, "Its owner; null if that is unknown", .nullable = true, .column = true) \
    X(ENUM(rd_loss_states), state, \
      "held: it may yet be restored; gone: it went while the host stayed up; ended: it went with " \
      "a reboot", \
      .column = true) \
    X(STRING, reason, "Why it did not come back") \
    X(STRING, bytes_path, "A file from which root can copy a held region's bytes", .optional = true)
RD_RESULT(rd_loss_report, RD_LOSS_REPORT);

struct rd_loss {
    const char *kind; /* NULL if unknown */
    uint64_t number;  /* 0 if it is no single object, but a folder or a journal */
    const char *name;
    const struct rd_user *owner; /* NULL if unknown, and then only admins see it */
    enum rd_loss_state state;
    const char *reason;
    const char *record; /* in the state directory; clearing the loss removes it. May be NULL */

    /* The rest is only for RD_LOSS_HELD. */
    const char *scope;                /* where no new object may take its name, or NULL */
    const int *memory_fd;             /* NULL, or its bytes, which the loss takes over */
    void (*give_up)(uint64_t number); /* on a worker: frees all but its record. May be NULL */
};

/* All of these are for the loop. */

/* Copies it, logs it and raises its event. */
void rd_loss_add(const struct rd_loss *loss);

/* Removes the held losses of this scope, before another try to restore them. */
void rd_losses_withdraw(const char *scope);

/*
 * A held object of this scope that has the name, or whose name is unknown; or NULL. A new object of
 * that name would give applications zeroes in place of their data.
 */
const struct rd_loss_report *rd_loss_keeping(const char *scope, const char *name);

/* Fails with ESTALE, because `held` reserves the "name" of a new object. */
int rd_loss_refuse_name(const struct rd_loss_report *held, const char *name,
                        struct rd_error *error);

size_t rd_loss_count(enum rd_loss_state state);

/* Copies the first `max` that the session may see, held ones first. The caller owns the array. */
struct rd_loss_report *rd_losses_list(const struct rd_session *session, size_t max, size_t *count);

extern const struct rd_event_type rd_losses_cleared_event;
