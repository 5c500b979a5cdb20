/* SPDX-License-Identifier: MIT */
/* Calls the daemon, and writes error messages. `error` may always be NULL. */
#pragma once

#include "client/rdmad-verbs.h"

/* Returns `r`. `hint` may be NULL. */
int explain_failure(struct rdmad_attach_error *error, int r, const char *doing, const char *hint);

/* Takes over `value`. False if it or `params` is NULL, or if there is no memory. */
bool add_param(struct json_object *params, const char *name, struct json_object *value);

/*
 * rdmad_call(), on a connection of its own if `client` is NULL. NULL `params` stand for a lack of
 * memory. The caller frees *reply, which it has set to NULL.
 */
int call_daemon(struct rdmad *client, const char *method, struct json_object *params,
                struct rdmad_reply **reply, struct rdmad_attach_error *error);

/* A member of the reply's result: NULL, "" or 0 if it is absent. */

static inline struct json_object *member(const struct rdmad_reply *reply, const char *name)
{
    return json_object_object_get(rdmad_reply_result(reply), name);
}

static inline const char *member_text(const struct rdmad_reply *reply, const char *name)
{
    return member(reply, name) ? json_object_get_string(member(reply, name)) : "";
}

static inline uint64_t member_number(const struct rdmad_reply *reply, const char *name)
{
    return json_object_get_uint64(member(reply, name));
}
