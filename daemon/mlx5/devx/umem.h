/* SPDX-License-Identifier: MIT */
/* What the files of the umem kind share. */
#pragma once

#include "daemon/base/memory.h"
#include "daemon/core/kind.h"

/* A umem's `extra`. */
struct rd_umem {
    uint64_t length; /* known as soon as it is planned, like the next */
    bool is_dmabuf;
    struct rd_memory memory; /* none for a dma-buf */
};

/* Refuses bytes of the call's UMEM that lie outside it, or that the daemon cannot reach. */
int rd_umem_check_range(struct rd_call *call, uint64_t offset, uint64_t length,
                        const char *length_field);
