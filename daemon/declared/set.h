/* SPDX-License-Identifier: MIT */
/*
 * The table of sets.
 *
 * A set holds no objects: its objects are those of the daemon's user that have the names it
 * declares. So sets that agree on an object share it, and it goes with the last of them.
 */
#pragma once

#include "daemon/core/event.h"
#include "daemon/declared/declaration.h"

struct rd_set {
    char *name;
    struct rd_declaration *declaration; /* the one in force; NULL before the first success */
    bool is_from_file;                  /* it goes when its file does */
    GPtrArray *waiting_for; /* strings: the devices and objects that the last apply lacked */
    char *problem;          /* why the daemon's own last try failed */

    /* From the last reading of objects.d. */
    char *file;
    struct rd_declaration *wanted; /* what the file says, until that is in force */
    char *file_problem;

    bool is_stored;       /* its record says what is in force */
    char *record_problem; /* its stored record is damaged or newer, and is left alone */

    bool resumes_force; /* a crash cut a forced apply of its file short */

    GQueue applies; /* queued or under way, oldest first; they keep the set in the table */
};

struct rd_set *rd_set_find(const char *name);

/* Finds or adds. */
struct rd_set *rd_set_named(const char *name);

/* The only ways to set `declaration` and `wanted`. Each takes a reference, and accepts NULL. */
void rd_set_put_in_force(struct rd_set *set, struct rd_declaration *declaration);
void rd_set_want(struct rd_set *set, struct rd_declaration *declaration);

/* Frees a set that has no declaration, file, damaged record or queued apply. */
void rd_set_drop_if_empty(struct rd_set *set);

/* A copy of the table, by name. The caller unrefs it. */
GPtrArray *rd_sets(void);

/* A set other than `except` whose declaration in force has this name, or NULL. */
const struct rd_set *rd_set_declaring(const char *name, const struct rd_set *except);

/* Whether any set but `except` declares the name, or is about to. */
bool rd_name_is_expected(const char *name, const struct rd_set *except);

/* Whether a set other than `except` has the same entry, in force or in its file. */
bool rd_entry_is_shared(const struct rd_entry *entry, const struct rd_set *except);

/* Whether it came from a file that has gone. */
bool rd_set_is_abandoned(const struct rd_set *set);

/* Whether every object in force exists, and is on a device that is present. */
bool rd_set_is_whole(const struct rd_set *set);

/* NULL if all is well. */
const char *rd_set_problem(const struct rd_set *set);

/* Logs why it has failed, and raises the event. */
void rd_set_announce_failure(const struct rd_set *set, const char *problem);

extern const struct rd_event_type rd_set_failed_event;

/* Those that have a problem, by name. The caller unrefs the array. */
GPtrArray *rd_failed_sets(void);

/* The entry's object if it exists and is not lost, or NULL. */
struct rd_object *rd_entry_object(const struct rd_entry *entry);

/* The first device that the entry itself needs and that cannot be used now, or NULL. */
const char *rd_entry_absent_device(const struct rd_entry *entry);

/* Records whether the last load could read objects.d and every file in it. */
void rd_sets_note_folder(bool is_sound);

/* False while a file or record that cannot be read may declare objects. */
bool rd_sets_are_all_known(void);
