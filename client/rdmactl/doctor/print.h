/* SPDX-License-Identifier: MIT */
/* The doctor's report for people, from its JSON. */
#pragma once

#include "client/rdmactl/base/jsonutil.h"

void print_report(json_object *report);
void print_environment(json_object *environment);
