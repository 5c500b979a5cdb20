/* SPDX-License-Identifier: MIT */
/* What clients and the log are told of an apply, and of a set. */
#pragma once

#include "daemon/declared/execution.h"

enum rd_set_state {
    RD_SET_APPLIED,
    RD_SET_WAITING,
    RD_SET_FAILED,
    RD_SET_APPLYING,
};

extern const struct rd_name rd_set_states[];

#define RD_WAITING_OBJECT(X) \
    X(STRING, kind, "The object's kind", .column = true) \
    X(STRING, name, "Its name", .column = true) \
    X(STRING, waiting_for, "The device, or the object of another set, that it lacks", \
      .column = true)
RD_RESULT(rd_waiting_object, RD_WAITING_OBJECT);

#define RD_SET_PLAN(X) \
    X(STRING, name, "Name of the set") \
    X(BOOL, dry_run, "Whether this is only what would be done") \
    X(LIST(STRUCT(rd_set_change)), changes, "What differed; empty if nothing did") \
    X(U32, unchanged, "How many objects were as declared already") \
    X(LIST(STRING), adopted, "Names of objects that no set declared before, and this one takes") \
    X(LIST(STRUCT(rd_waiting_object)), waiting, "What will be made when its device appears") \
    X(BOOL, destroys_first, "Whether old objects were in the way, and went before new ones came") \
    X(STRING, warning, "Why the set will not come back like this after a restart", .optional = true)
RD_RESULT(rd_set_plan, RD_SET_PLAN);

#define RD_SET_STATUS(X) \
    X(STRING, name, "Name of the set", .column = true) \
    X(ENUM(rd_set_states), state, "How its last apply ended, or that one is under way", \
      .column = true) \
    X(STRING, file, "Its file in objects.d; null if it was applied by hand", .nullable = true, \
      .column = true) \
    X(BOOL, stored, "Whether the state directory keeps it for the next start") \
    X(LIST(STRING), objects, "Names of the objects that it declares") \
    X(LIST(STRING), missing, "Those among them that do not exist, or are lost") \
    X(LIST(STRING), waiting_for, "The devices, or objects of other sets, that it lacks", \
      .column = true) \
    X(STRING, error, "Why it failed; what was in force before still is", .nullable = true, \
      .column = true)
RD_RESULT(rd_set_status, RD_SET_STATUS);

/* Appends the rd_set_plan of an execution that succeeded. `warning` may be NULL. */
void rd_report_plan(const struct rd_execution *execution, const char *warning, GString *out);

/* How many objects it creates, modifies, replaces or destroys. */
size_t rd_count_acts(const struct rd_difference *difference);

/* Records in the set what its entries wait for, and logs the changes and any new wait. */
void rd_report_success(struct rd_set *set, const struct rd_difference *difference);

/* Fills a zeroed status, which the caller clears. */
void rd_report_status(const struct rd_set *set, struct rd_set_status *status);
