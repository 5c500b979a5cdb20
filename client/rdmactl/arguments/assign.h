/* SPDX-License-Identifier: MIT */
/* Builds nested parameters from dotted paths, key=value lists and JSON. */
#pragma once

#include "client/rdmactl/session/session.h"

/*
 * Sets what path ("cap.max-send-wr", "wrs[1].opcode") names in params, a value of the struct
 * record. Returns an exit status.
 */
int assign(struct session *session, json_object *record, json_object *params, const char *path,
           const char *text);

/* The field that path names, or NULL. */
json_object *assign_field(json_object *record, const char *path);
