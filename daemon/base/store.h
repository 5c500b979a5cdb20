/* SPDX-License-Identifier: MIT */
/*
 * The state directory: JSON records that carry a format version and are replaced atomically.
 *
 * A record's name is its path below the directory without ".json", such as "regions/cache". All but
 * the first two functions can block, so after start they are for workers.
 */
#pragma once

#include "protocol/error.h"

/* The `limit` in the error for a full disk. */
#define RD_STORE_LIMIT "StateDirectory"

/*
 * Makes the directory, locks it against other daemons, and removes the temporary files that a crash
 * has left. With NULL, nothing is ever stored.
 */
int rd_store_open(const char *path, struct rd_error *error);

bool rd_store_is_open(void);

/* `body` is JSON text. When this returns 0, the record is on disk or there is no directory. */
int rd_store_write(const char *name, unsigned int version, const char *body,
                   struct rd_error *error);

/* Renames a record atomically, also into another folder. */
int rd_store_move(const char *name, const char *new_name, struct rd_error *error);

/*
 * The caller owns *body. Fails with ENOENT if there is no record, with EBADMSG if it is damaged and
 * with EPROTO if its version is above `newest_version`. After those two, report the error and leave
 * the record alone: a later release, or a person, may make sense of it.
 */
int rd_store_read(const char *name, unsigned int newest_version, struct json_object **body,
                  struct rd_error *error);

/* As rd_store_read(), and decodes the body into `value`. The record may have no REF. */
int rd_store_load(const char *name, unsigned int newest_version, const struct rd_record *record,
                  void *value, struct rd_error *error);

/* For what can do without a damaged record: its body, which the caller owns, or NULL. */
struct json_object *rd_store_peek(const char *name, unsigned int newest_version);

/* Gives the error of a body that did not decode the same form as other damage. */
int rd_store_explain_damage(const char *name, struct rd_error *error);

/* A record that is not there counts as removed. */
int rd_store_remove(const char *name, struct rd_error *error);
void rd_store_remove_or_warn(const char *name);

/* The object number that a record's name ends in, or 0. */
uint64_t rd_store_number_of(const char *name);

/*
 * The names of the records in one folder, sorted. The caller unrefs the array. If the folder is
 * there and cannot be listed, the array is empty and `error`, which may be NULL, is set.
 */
GPtrArray *rd_store_list(const char *folder, struct rd_error *error);
