/* SPDX-License-Identifier: MIT */
/* What region load reads. The functions that return int give an exit status. */
#pragma once

#include <sys/stat.h>

#include "client/rdmactl/session/session.h"

struct source {
    const char *label; /* for messages */
    int fd;
    bool can_seek;
    uint64_t offset; /* where its bytes start, if it can seek */
    uint64_t size;   /* 0 while it is not known */
    struct stat status;
};

/* `path` may be "-". A `size` other than 0 is the one that it must have. Close it in any case. */
int source_open(struct source *source, const char *path, uint64_t size);
void source_close(struct source *source);

/* Makes its size known. A pipe is read to its end for that, into memory. */
int source_measure(struct source *source, const struct session *session);

/* Fails if there are more or fewer bytes than its size, or if the file changes meanwhile. */
int source_read(const struct source *source, const struct session *session, uint8_t *mapping);
