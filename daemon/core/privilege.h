/* SPDX-License-Identifier: MIT */
/*
 * Capabilities. A context keeps the rights of the thread that opened it, so no thread holds an
 * effective capability except while it works for an admin.
 */
#pragma once

#include <stdbool.h>

/* Before any thread starts: raises the resource limits as far as allowed, then drops. */
void rd_privilege_start(void);

/*
 * Makes the calling thread's permitted capabilities effective, and returns whether it has any.
 * If so, the thread must end after its job: dropping them would not give it back the credentials
 * that all other threads share, which the kernel compares by identity on a write() to a context.
 */
bool rd_privilege_raise(void);
