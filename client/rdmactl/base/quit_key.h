/* SPDX-License-Identifier: MIT */
/* Lets the key q end a command that keeps drawing on a terminal. */
#pragma once

#include <stdbool.h>

/*
 * From now on q ends the process with status 0, even while it waits for the daemon. The terminal
 * gets its settings back at exit, on a fatal signal and while the process is suspended. False, and
 * without effect, unless the process is in the foreground of a terminal. Call it once.
 */
bool quit_key_enable(void);
