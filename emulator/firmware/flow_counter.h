/* SPDX-License-Identifier: MIT */
/* Flow counters, for the rules that count with them. An object is a bulk of `span` counters. */
#pragma once

#include "emulator/core/object.h"

extern const struct object_type flow_counter_type;

/* Counts one packet. @offset must be less than the span of @counter. */
void flow_counter_add(struct object *counter, uint32_t offset, size_t octets);
