/* SPDX-License-Identifier: MIT */
/* The changes that an apply makes, one for each entry or dropped object. */
#pragma once

#include "daemon/declared/set.h"

enum rd_entry_action {
    RD_KEEP,
    RD_WAIT,
    RD_CREATE,
    RD_MODIFY,
    RD_REPLACE,
    RD_DESTROY,
};

extern const struct rd_name rd_entry_actions[];

#define RD_FIELD_CHANGE(X) \
    X(STRING, field, "Name of the parameter") \
    X(RAW, from, "Its value before; null if it had none") \
    X(RAW, to, "Its value after; null if it has none")
RD_RESULT(rd_field_change, RD_FIELD_CHANGE);

#define RD_SET_CHANGE(X) \
    X(ENUM(rd_entry_actions), action, "What is done", .column = true) \
    X(STRING, kind, "The object's kind", .column = true) \
    X(STRING, name, "Its name; USER/NAME if it is another user's", .nullable = true, \
      .column = true) \
    X(STRING, id, "Its id; null for one that a dry run would make", .nullable = true, \
      .column = true) \
    X(STRING, old_id, "Id of the object that it replaces", .optional = true) \
    X(STRING, reason, "Why, where the fields do not tell", .optional = true, .column = true) \
    X(LIST(STRUCT(rd_field_change)), fields, "The parameters that are given or that differ")
RD_RESULT(rd_set_change, RD_SET_CHANGE);

/* What becomes of one entry, or of one object that no entry stands for. */
struct rd_change {
    struct rd_set_change shown;
    const struct rd_entry *entry;
    struct rd_object *old;          /* a reference, or NULL */
    bool is_adopted;                /* no set declared `old` before */
    struct rd_context *new_context; /* where a new object would lie; NULL: in a new context */
    char *waits_for;
    struct json_object *modification; /* for KIND.modify */
};

struct rd_difference {
    /* Set by the caller. */
    const struct rd_set *set;
    struct rd_declaration *declaration; /* NULL to have nothing */
    const GPtrArray *strays;            /* objects that a failed try made, or NULL */
    bool force;
    bool needs_proof; /* fail with EAGAIN if a new entry would only wait for its device */

    GPtrArray *changes;    /* one for each entry, in their order, and then the destroys */
    GPtrArray *to_destroy; /* the changes whose `old` is to be destroyed, users first */
};

/* Appends a change for an entry, an object or both. */
struct rd_change *rd_difference_add(struct rd_difference *difference, enum rd_entry_action action,
                                    const struct rd_entry *entry, struct rd_object *old);

static inline bool rd_change_makes_object(const struct rd_change *change)
{
    return change->shown.action == RD_CREATE || change->shown.action == RD_REPLACE;
}

static inline bool rd_change_acts(const struct rd_change *change)
{
    return change->shown.action >= RD_CREATE;
}
