/* SPDX-License-Identifier: MIT */
/* What the files of the umem kind share. */
#pragma once

#include "daemon/core/kind.h"
#include "daemon/core/memory.h"

/* A umem's `extra`. */
struct rd_umem {
    uint64_t length; /* known as soon as it is planned, like the next */
    bool is_dmabuf;
    struct rd_memory memory; /* none for a dma-buf */
};
