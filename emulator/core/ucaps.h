/* SPDX-License-Identifier: MIT */
/* User capabilities. Plain files in the emulator's folder stand in for their devices. */
#pragma once

#include "emulator/core/call.h"

#define UCAPS_FOLDER "ucaps"

bool ucaps_create_files(GError **error);

/* Grants the capabilities whose descriptors come with GET_CONTEXT. May ask: see call_fd(). */
int ucaps_take(struct call *call);

void ucaps_dump(const struct context *context, json_object *to);
