/* SPDX-License-Identifier: MIT */
/* Output that more than one command or method shows. */
#pragma once

#include <stdio.h>

#include "client/rdmactl/base/jsonutil.h"

/* The result of device.list: one row for each port, and the devices that cannot be used. */
void view_devices(json_object *listing);

/* Only the devices that cannot be used, a line each with its reason. */
void view_unusable_devices(FILE *stream, json_object *listing);

/* One event on one line. */
void view_event(json_object *event);

/* The result of config.apply and config.remove. */
void view_set_plan(json_object *plan);
