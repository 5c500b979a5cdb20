/* SPDX-License-Identifier: MIT */
/* A region's pages in this process. */
#include "client/verbs/calls.h"
#include "client/verbs/region.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define DOING "Mapping the region"

/* The kernel keeps other threads from changing any mapping for the length of one madvise(). */
#define POPULATE_STEP ((size_t)32 << 20)

/* Attachments to one region, as on several devices, all need it at the same address. */
struct mapping {
    struct mapping *next;
    void *address;
    dev_t device; /* of the memfd */
    ino_t inode;
    int protection;
    unsigned int users;
};

static pthread_mutex_t mappings_lock = PTHREAD_MUTEX_INITIALIZER;
static struct mapping *mappings;

static struct mapping **find_mapping(uintptr_t address)
{
    struct mapping **link = &mappings;

    while (*link && (uintptr_t)(*link)->address != address)
        link = &(*link)->next;
    return link;
}

/*
 * The kernel follows a hint whenever the range is free. MAP_FIXED_NOREPLACE would not do, since
 * ThreadSanitizer turns an address that it does not allow into 0, and keeps the flag.
 */
static int map_pages(const struct rdmad_region *region, int protection, void **address)
{
    void *wanted = (void *)(uintptr_t)region->iova; // NOLINT(performance-no-int-to-ptr)

    *address = mmap(wanted, region->size, protection, MAP_SHARED, region->memory_fd, 0);
    if (*address == MAP_FAILED)
        return last_error();
    if (region->iova && (uintptr_t)*address != region->iova) {
        munmap(*address, region->size);
        return -EADDRINUSE;
    }
    /* A crash should not write gigabytes to disk that are still there afterwards. */
    madvise(*address, region->size, MADV_DONTDUMP);
    return 0;
}

static int add_mapping(struct rdmad_region *region, int protection, const struct stat *file)
{
    struct mapping *mapping = malloc(sizeof(*mapping));
    void *address = NULL;
    int r = mapping ? map_pages(region, protection, &address) : -ENOMEM;

    if (r < 0) {
        free(mapping);
        return r;
    }
    *mapping = (struct mapping){mappings, address, file->st_dev, file->st_ino, protection, 1};
    mappings = mapping;
    region->address = address;
    return 0;
}

static int join_mapping(struct rdmad_region *region, int protection, const struct stat *file,
                        struct mapping *mapping)
{
    if (mapping->device != file->st_dev || mapping->inode != file->st_ino ||
        (protection & ~mapping->protection))
        return -EADDRINUSE;
    mapping->users++;
    region->address = mapping->address;
    return 0;
}

static int explain_address_in_use(const struct rdmad_region *region,
                                  struct rdmad_attach_error *error)
{
    char hint[256];

    snprintf(hint, sizeof(hint),
             "It needs the addresses %#" PRIx64 " to %#" PRIx64 ", which are taken in this "
             "process. A region with \"addressing\": \"offsets\" can be mapped anywhere.",
             region->iova, region->iova + region->size);
    return explain_failure(error, -EADDRINUSE, DOING, hint);
}

int map_region(struct rdmad_region *region, int protection, struct rdmad_attach_error *error)
{
    struct stat file;

    if (fstat(region->memory_fd, &file) < 0)
        return explain_failure(error, last_error(), DOING, NULL);
    pthread_mutex_lock(&mappings_lock);

    struct mapping *mapping = *find_mapping(region->iova);
    int r = mapping ? join_mapping(region, protection, &file, mapping)
                    : add_mapping(region, protection, &file);

    pthread_mutex_unlock(&mappings_lock);
    if (r == -EADDRINUSE)
        return explain_address_in_use(region, error);
    return r < 0 ? explain_failure(error, r, DOING, NULL) : 0;
}

void unmap_region(struct rdmad_region *region)
{
    pthread_mutex_lock(&mappings_lock);

    struct mapping **link = find_mapping((uintptr_t)region->address), *mapping = *link;

    if (mapping && --mapping->users == 0) {
        *link = mapping->next;
        munmap(mapping->address, region->size);
        free(mapping);
    }
    pthread_mutex_unlock(&mappings_lock);
}

/* Populating for reading is enough: shared memory needs no second fault for the first write. */
int rdmad_region_populate(const struct rdmad_region *region, size_t offset, size_t length)
{
    if (offset > region->size)
        return -EINVAL;

    size_t end = length < region->size - offset ? offset + length : region->size;

    for (size_t at = offset - offset % sysconf(_SC_PAGESIZE); at < end; at += POPULATE_STEP) {
        size_t step = end - at < POPULATE_STEP ? end - at : POPULATE_STEP;

        if (madvise((char *)region->address + at, step, MADV_POPULATE_READ) < 0)
            return last_error();
    }
    return 0;
}
