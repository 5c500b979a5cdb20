/* SPDX-License-Identifier: MIT */
/* Calling the daemon, and putting failures into words. `error` may always be NULL. */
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
