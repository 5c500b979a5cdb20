/* SPDX-License-Identifier: MIT */
/*
 * Capabilities. A context keeps the rights of the thread that opened it, so no thread holds an
 * effective capability except while it works for an admin.
 */
#pragma once

#include <stdbool.h>

/* Before any thread starts: raises the resource limits as far as allowed, then drops. */
void rd_privilege_start(void);

/* Makes the calling thread's permitted capabilities effective, or none of them. */
void rd_privilege_set(bool raised);
