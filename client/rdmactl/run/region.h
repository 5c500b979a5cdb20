/* SPDX-License-Identifier: MIT */
/* What --region and --leaf need before COMMAND starts. */
#pragma once

#include "client/rdmactl/session/session.h"

/*
 * Tries what the program's processes will do, sets their variables, and leaves the descriptors of
 * the region's memory open for COMMAND. `leaf` may be NULL. Returns an exit status.
 */
int run_prepare_region(struct session *session, const char *name, const char *leaf);
