/* SPDX-License-Identifier: MIT */
/*
 * A question that a child process answers. A driver can block a reader beyond any signal, and a
 * process with such a thread cannot exit; a child can be left behind.
 */
#pragma once

#include <sys/types.h>

#include "client/rdmactl/base/jsonutil.h"

struct probe {
    pid_t pid;
    int answer;     /* a pipe */
    int complaints; /* a file in place of the child's output, so that it holds none of ours */
};

/* Runs in the child. The result is a new object. */
typedef json_object *probe_fn(const void *question);

/* Returns a negative errno, and then there is nothing to finish. */
int probe_start(struct probe *probe, probe_fn *ask, const void *question);

/*
 * Waits until the deadline, in monotonic microseconds, and ends the child. Returns -ETIMEDOUT, or
 * -EPIPE if it died without an answer. The caller owns *answer.
 */
int probe_finish(struct probe *probe, int64_t deadline, json_object **answer);
