/* SPDX-License-Identifier: MIT */
/* Help at each level, from the built-in schema. Each function returns EXIT_OK. */
#pragma once

#include "client/rdmactl/arguments/args.h"

int help_overview(void);
int help_group(const char *group);

/* method is NULL for a command. */
int help_syntax(const struct syntax *syntax, json_object *method);
