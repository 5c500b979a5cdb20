/* SPDX-License-Identifier: MIT */
/*
 * What a set has replaced or dropped and could not destroy then: lost objects, and those that came
 * back with a region. Each goes as soon as nothing uses it.
 */
#pragma once

#include "daemon/core/object.h"

/* Takes the object's name away. */
void rd_leftovers_add(struct rd_object *object);

/* With no apply under way: adds what a set put in a region's context and none declares now. */
void rd_leftovers_add_forgotten(void);

/* Destroys what it can now, and keeps trying the rest. */
void rd_leftovers_collect(void);

void rd_leftovers_stop(void);
