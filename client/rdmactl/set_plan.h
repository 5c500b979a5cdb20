/* SPDX-License-Identifier: MIT */
/* The result of config.apply and config.remove, for people. */
#pragma once

#include "client/rdmactl/jsonutil.h"

void view_set_plan(json_object *plan);
