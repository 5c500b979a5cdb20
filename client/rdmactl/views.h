/* SPDX-License-Identifier: MIT */
/* Output that more than one command or method shows. */
#pragma once

#include "client/rdmactl/jsonutil.h"

/* The items of device.list, one row for each port. */
void view_devices(json_object *devices);

/* One event on one line. */
void view_event(json_object *event);
