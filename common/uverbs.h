/* SPDX-License-Identifier: MIT */
/* What the daemon and librdmad-verbs both need in order to share a uverbs context. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <unistd.h>

/* Objects that older kernel headers lack. Method 0 creates, and 1 destroys. */
#define RD_OBJECT_DMAH 17
#define RD_OBJECT_COMP_CNTR 19

/* ibv_import_device() on a copy of `fd`, which stays the caller's. NULL with errno on failure. */
static inline struct ibv_context *rd_import_context(int fd)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    struct ibv_context *context = copy < 0 ? NULL : ibv_import_device(copy);
    int number = errno;

    /* These two come before the provider takes the descriptor over; after that, it closes it. */
    if (!context && copy >= 0 && (number == ENODEV || number == EOPNOTSUPP))
        close(copy);
    errno = number;
    return context;
}
