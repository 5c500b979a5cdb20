/* SPDX-License-Identifier: MIT */
/* Learns the names that a newer daemon has and the built-in schema lacks. */
#pragma once

#include "client/rdmactl/base/schema.h"
#include "client/rdmactl/session/session.h"

/*
 * Extends the schema with the daemon's, so that a lookup that has failed is worth repeating. False
 * if it was called before, or if no daemon answers.
 */
bool discover_schema(const struct session *session);

/* schema_find(), which asks the daemon before it gives up. */
json_object *discover_find(const struct session *session, enum schema_section section,
                           const char *name);
