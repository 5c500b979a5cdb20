/* SPDX-License-Identifier: MIT */
/* Copying between a region's mapping and a file or a pipe, with a progress bar. */
#pragma once

#include "client/rdmactl/session/session.h"

struct copy {
    const struct session *session;
    uint8_t *bytes; /* the start of a mapping */
    uint64_t length;
    int fd;
    bool is_saving; /* from `bytes` to `fd`, and else the other way */
    /* Then several threads copy, from `offset` in the file on. Else one does, in order. */
    bool can_seek;
    uint64_t offset;
};

/* Returns 0 or a negative errno. ENODATA means that the input ended early. */
int copy_run(const struct copy *copy);
