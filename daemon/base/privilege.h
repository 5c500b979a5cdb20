/* SPDX-License-Identifier: MIT */
/*
 * Capabilities. A context keeps the rights of the thread that opened it, so no thread holds an
 * effective capability except while it works for an admin.
 */
#pragma once

#include <stdbool.h>

/* Raises the limits on locked memory and open files. Call it before rd_privilege_start(). */
void rd_limits_raise(void);

/* Before any thread starts: drops the effective capabilities. */
void rd_privilege_start(void);

/*
 * Makes the calling thread's permitted capabilities effective, or ends that. Such a thread must
 * never do an unprivileged job: it no longer has the credentials that all other threads share,
 * which the kernel compares by identity on a write() to a context.
 */
void rd_privilege_set(bool raised);
