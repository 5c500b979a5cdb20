/* SPDX-License-Identifier: MIT */
/* Maps shared memory so that its transparent huge pages can be mapped whole. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>

/* The size of a transparent huge page, where pages have 4 KiB. */
#define RD_THP_BYTES ((size_t)2 << 20)

/* Like mmap() with MAP_SHARED, which gives this alignment by itself only to hugetlbfs. */
static inline void *rd_thp_map(size_t size, int protection, int fd, uint64_t offset)
{
    char *room = mmap(NULL, size + RD_THP_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (room == MAP_FAILED)
        return room;
    /* Only a hint: if another thread takes the place meanwhile, the pages are ordinary ones. */
    munmap(room, size + RD_THP_BYTES);
    return mmap(room + (offset - (uintptr_t)room) % RD_THP_BYTES, size, protection, MAP_SHARED, fd,
                (off_t)offset);
}
