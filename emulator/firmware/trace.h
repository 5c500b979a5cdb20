/* SPDX-License-Identifier: MIT */
/* --trace: a file with a line of JSON for each command that reaches the firmware. */
#pragma once

#include "emulator/firmware/firmware.h"

bool trace_open(const char *path, GError **error);

/* @command is NULL for one that the firmware does not know. */
void trace_command(const struct firmware_command *command, const struct mailbox *box);
