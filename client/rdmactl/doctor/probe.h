/* SPDX-License-Identifier: MIT */
/*
 * A question that a child process answers. A driver can block a reader beyond any signal, and a
 * process with such a thread cannot exit; a child can be left behind.
 */
#pragma once

#include <sys/types.h>

#include "protocol/field.h"

struct probe {
    const struct rd_record *record; /* of the answer */
    pid_t pid;
    int answer;     /* a pipe */
    int complaints; /* a file in place of the child's output, so that it holds none of ours */
};

/* Runs in the child, and fills in the zeroed answer. */
typedef void probe_fn(const void *question, void *answer);

/* Returns a negative errno, and then there is nothing to finish. */
int probe_start(struct probe *probe, const struct rd_record *record, probe_fn *ask,
                const void *question);

/*
 * Waits until the deadline, in monotonic microseconds, and ends the child. Returns -ETIMEDOUT, or
 * -EPIPE if it died without an answer. The caller clears the zeroed `answer` either way.
 */
int probe_finish(struct probe *probe, int64_t deadline, void *answer);
