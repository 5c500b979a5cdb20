/* SPDX-License-Identifier: MIT */
/* Lost objects that a set has replaced or dropped. Each goes as soon as nothing uses it. */
#pragma once

#include "daemon/core/object.h"

/* Takes the object's name away. */
void rd_leftovers_add(struct rd_object *object);

/* Destroys what it can now, and keeps trying the rest. */
void rd_leftovers_collect(void);

void rd_leftovers_stop(void);
