/* SPDX-License-Identifier: MIT */
/* Telling the user, on stderr, and the daemon, if there is one. */
#pragma once

#include "client/preload/line.h"
#include "client/rdmad.h"

#include <infiniband/verbs.h>
#include <stdatomic.h>

/* As event.report takes it. */
struct failure {
    const char *step;
    struct ibv_device *device; /* or NULL */
    uint8_t port;              /* or 0 */
    uint32_t qp_num;           /* or 0 */
};

/* Never waits, and keeps errno. A flood is thinned out. */
void report(struct failure failure, const struct line *line);

/* Reports that an option cannot be followed: once in a process, for each place that uses this. */
#define REPORT_OPTION(on_device, ...) \
    do { \
        static atomic_flag is_said = ATOMIC_FLAG_INIT; \
        if (!atomic_flag_test_and_set(&is_said)) { \
            struct line option_line = {0}; \
            line_add(&option_line, __VA_ARGS__); \
            report((struct failure){.step = "option", .device = (on_device)}, &option_line); \
        } \
    } while (0)

/* Fails with -EAGAIN rather than wait for a daemon that accepts no more. */
int connect_to_daemon(struct rdmad **client);
