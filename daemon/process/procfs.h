/* SPDX-License-Identifier: MIT */
/* Who a process is, from the files in /proc that every user may read. For workers. */
#pragma once

#include "daemon/core/affected_process.h"

/* The process of a thread: 0 if it has ended, and the thread's own id if /proc hides it. */
pid_t rd_process_of_thread(pid_t thread);

/* Fills in the pid, and what /proc shows of the command, the user and the workload. */
void rd_process_identify(pid_t pid, struct rd_affected_process *identity);

/* It does not block, so the loop may ask. */
bool rd_process_exists(pid_t pid);
