/* SPDX-License-Identifier: MIT */
/* Finding room for a region's pages, and faulting them in. */
#include "daemon/region/pages.h"

#include "common/thp.h"
#include "daemon/base/settings.h"
#include "daemon/region/progress.h"
#include "protocol/format.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/mempolicy.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MEMFD_PREFIX "rdmad-region-"
#define HUGE_POOL "hugepages/hugepages-%" PRIu64 "kB"
#define NUMA_NODE "/sys/devices/system/node/node%u"

/* Linux 6.1 has it, and glibc from 2.37 on. */
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

/* Each MADV_COLLAPSE interrupts the other processors, so it should cover many huge pages. */
#define PIECE_BYTES (32 * RD_MIB)
#define MAX_THREADS 16
#define MIN_BYTES_PER_THREAD (32 * RD_MIB)

/* Page tables, the page cache's index and the devices' page lists add about this share. */
#define OVERHEAD_DIVISOR 128

struct faulting {
    const struct rd_memory *mapping;
    _Atomic uint64_t promised; /* its part of promised_bytes */
};

/* Bytes that regions being created have yet to fault in, which the host still counts as free. */
static _Atomic uint64_t promised_bytes;

static char *huge_pool_folder(uint64_t page_size)
{
    return g_strdup_printf("/sys/kernel/mm/" HUGE_POOL, page_size / RD_KIB);
}

static int choose_huge_page(const struct rd_region_params *params, uint64_t *page_size,
                            struct rd_error *error)
{
    *page_size = params->has_huge_page_size
                     ? params->huge_page_size
                     : rd_read_number("/proc", "meminfo", "Hugepagesize:", 0) * RD_KIB;

    g_autofree char *pool = huge_pool_folder(*page_size);

    if (*page_size % RD_KIB == 0 && g_file_test(pool, G_FILE_TEST_IS_DIR))
        return 0;
    if (!params->has_huge_page_size)
        return rd_fail(error, EOPNOTSUPP, "This host's kernel has no huge pages.");
    rd_fail_param(error, "huge_page_size", "This host has no huge pages of %s.",
                  rd_format_size(*page_size).text);
    return rd_error_hint(error, "/sys/kernel/mm/hugepages lists the sizes that it has.");
}

int rd_pages_choose(const struct rd_region_params *params, uint64_t *page_size,
                    struct rd_error *error)
{
    g_autofree char *node = g_strdup_printf(NUMA_NODE, params->numa_node);

    if (params->has_numa_node && !g_file_test(node, G_FILE_TEST_IS_DIR))
        return rd_fail_param(error, "numa_node", "This host has no NUMA node %u.",
                             params->numa_node);
    if (params->huge_pages)
        return choose_huge_page(params, page_size, error);
    if (params->has_huge_page_size)
        return rd_fail_param(error, "huge_page_size", "\"huge_page_size\" needs \"huge_pages\".");
    *page_size = sysconf(_SC_PAGESIZE);
    return 0;
}

static uint64_t pool_count(const char *pool, const char *file)
{
    return rd_read_number(pool, file, "", 0);
}

static uint64_t less(uint64_t amount, uint64_t taken)
{
    return amount - MIN(amount, taken);
}

static int check_huge_pool(const struct rd_region *region, struct rd_error *error)
{
    const struct rd_region_params *params = rd_region_params(region);
    g_autofree char *pool = huge_pool_folder(region->page_size);
    g_autofree char *node_pool =
        g_strdup_printf(NUMA_NODE "/" HUGE_POOL, params->numa_node, region->page_size / RD_KIB);
    uint64_t needed = region->size / region->page_size;
    uint64_t room = less(pool_count(pool, "free_hugepages"), pool_count(pool, "resv_hugepages"));

    if (params->has_numa_node)
        room = MIN(room, pool_count(node_pool, "free_hugepages"));
    room +=
        less(pool_count(pool, "nr_overcommit_hugepages"), pool_count(pool, "surplus_hugepages"));
    if (needed <= room)
        return 0;
    rd_fail(error, ENOMEM,
            "%s take %" PRIu64 " huge page%s of %s, and the pool%s has %" PRIu64 " free.",
            rd_format_size(params->size).text, needed, needed == 1 ? "" : "s",
            rd_format_size(region->page_size).text, params->has_numa_node ? " of that node" : "",
            room);
    rd_error_hint(error, "Raise %s/nr_hugepages.", params->has_numa_node ? node_pool : pool);
    return rd_error_limit(error, "nr_hugepages");
}

static int check_node(uint32_t node, uint64_t needed, struct rd_error *error)
{
    g_autofree char *folder = g_strdup_printf(NUMA_NODE, node);
    uint64_t room = (rd_read_number(folder, "meminfo", "MemFree:", 0) +
                     rd_read_number(folder, "meminfo", "Active(file):", 0) +
                     rd_read_number(folder, "meminfo", "Inactive(file):", 0)) *
                    RD_KIB;

    if (needed <= room)
        return 0;
    rd_fail(error, ENOMEM, "%s are asked for, and NUMA node %u has %s available.",
            rd_format_size(needed).text, node, rd_format_size(room).text);
    return rd_error_limit(error, "MemFree");
}

static int check_room(const struct rd_region *region, uint64_t needed, struct rd_error *error)
{
    const struct rd_region_params *params = rd_region_params(region);
    int r = rd_memory_check_room(needed, error);

    return r == 0 && params->has_numa_node ? check_node(params->numa_node, needed, error) : r;
}

/* Counts the region in promised_bytes, except for huge pages, which mapping reserves. */
static int promise_room(const struct rd_region *region, struct faulting *faulting,
                        struct rd_error *error)
{
    if (rd_region_params(region)->huge_pages)
        return check_huge_pool(region, error);
    faulting->promised = region->size;

    uint64_t others = atomic_fetch_add(&promised_bytes, region->size);
    uint64_t besides = others + region->size / OVERHEAD_DIVISOR;
    int r = check_room(region, region->size, error);

    if (r == 0 && check_room(region, region->size + besides, error) < 0)
        return rd_error_hint(error,
                             "That includes %s for page tables and for other regions that are "
                             "being created.",
                             rd_format_size(besides).text);
    return r;
}

static int check_address(const struct rd_region *region, struct rd_error *error)
{
    if (region->range.start || rd_region_params(region)->addressing == RD_OFFSETS)
        return 0;
    rd_fail(error, ENOMEM, "The addresses that regions use have no free range of %s.",
            rd_format_size(region->size).text);
    rd_error_hint(error, "A region with \"addressing\": \"offsets\" needs none.");
    return rd_error_limit(error, "address_space");
}

static int make_memfd(struct rd_region *region, struct rd_error *error)
{
    g_autofree char *name = g_strconcat(MEMFD_PREFIX, rd_region_label(region), NULL);
    unsigned int flags = 0;

    if (rd_region_params(region)->huge_pages)
        flags |= MFD_HUGETLB | (g_bit_storage(region->page_size) - 1) << MAP_HUGE_SHIFT;
    int r = rd_memfd_new(name, flags, region->size);
    if (r >= 0) {
        region->memory_fd = r;
        return 0;
    }

    return rd_fail(error, -r, "The region's memory cannot be made: %s.", g_strerror(-r));
}

char *rd_pages_label(int memory_fd)
{
    static const char before[] = "/memfd:" MEMFD_PREFIX;
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", memory_fd);
    g_autofree char *target = g_file_read_link(path, NULL);

    if (!target || !g_str_has_prefix(target, before))
        return NULL;

    const char *label = target + strlen(before);

    /* The kernel appends " (deleted)". */
    return g_strndup(label, strcspn(label, " "));
}

int rd_pages_map(const struct rd_region *region, struct rd_memory *mapping, struct rd_error *error)
{
    int fd = fcntl(region->memory_fd, F_DUPFD_CLOEXEC, 0);
    void *address = fd < 0 ? MAP_FAILED : rd_thp_map(region->size, PROT_READ | PROT_WRITE, fd, 0);

    if (address == MAP_FAILED) {
        int r = rd_errno();

        if (fd >= 0)
            close(fd);
        return rd_fail(error, -r, "The region's memory cannot be mapped: %s.", g_strerror(-r));
    }
    *mapping = (struct rd_memory){.address = address, .length = region->size, .fd = fd};
    madvise(address, region->size, MADV_DONTDUMP);
    return 0;
}

static int bind_to_node(const struct rd_memory *mapping, uint32_t node, struct rd_error *error)
{
    enum {
        WORD_BITS = 8 * sizeof(unsigned long)
    };
    unsigned long nodes[RD_REGION_MAX_NUMA_NODES / WORD_BITS] = {0};

    nodes[node / WORD_BITS] = 1UL << node % WORD_BITS;
    /* The kernel reads one bit fewer than it is told. */
    if (syscall(SYS_mbind, mapping->address, mapping->length, MPOL_BIND, nodes,
                RD_REGION_MAX_NUMA_NODES + 1, 0) == 0)
        return 0;

    int r = rd_errno();

    rd_fail(error, -r, "The daemon cannot take memory from NUMA node %u: %s.", node,
            g_strerror(-r));
    return rd_error_field(error, "numa_node");
}

/*
 * An attacher maps a transparent huge page with one fault in place of 512. Shared memory gets them
 * only by MADV_COLLAPSE on most hosts, and that needs one page of each to be there. Where it fails,
 * the pages are ordinary ones.
 */
static void try_transparent_huge_pages(uint8_t *address, uint64_t length)
{
    length -= length % RD_THP_BYTES;
    for (uint64_t offset = 0; offset < length; offset += RD_THP_BYTES)
        rd_memory_fault_in(address + offset, 1);
    madvise(address, length, MADV_COLLAPSE);
}

static int fault_piece(const struct rd_region_work *work, size_t index)
{
    struct faulting *faulting = work->data;
    uint64_t offset = index * work->piece_bytes;
    uint64_t length = MIN(work->piece_bytes, work->total_bytes - offset);

    if (!rd_region_params(work->region)->huge_pages)
        try_transparent_huge_pages(faulting->mapping->address + offset, length);

    int r = rd_memory_fault_in(faulting->mapping->address + offset, length);

    if (faulting->promised) {
        faulting->promised -= length;
        promised_bytes -= length;
    }
    return r;
}

static int fault_in(struct rd_region *region, struct faulting *faulting, struct rd_error *error)
{
    size_t threads = MIN(MAX_THREADS, g_get_num_processors());
    int r = rd_region_work_run(&(struct rd_region_work){
        .region = region,
        .phase = RD_FAULTING,
        .total_bytes = region->size,
        .piece_bytes = MAX(PIECE_BYTES, region->page_size),
        .max_threads = MIN(threads, region->size / MIN_BYTES_PER_THREAD),
        .do_piece = fault_piece,
        .data = faulting,
    });

    if (r < 0)
        return rd_fail(error, -r, "There are not enough pages for %s.",
                       rd_format_size(region->size).text);
    return 0;
}

int rd_pages_allocate(struct rd_region *region, struct rd_memory *mapping, struct rd_error *error)
{
    const struct rd_region_params *params = rd_region_params(region);
    struct faulting faulting = {.mapping = mapping};
    int r = promise_room(region, &faulting, error);

    if (r == 0)
        r = check_address(region, error);
    if (r == 0)
        r = make_memfd(region, error);
    if (r == 0)
        r = rd_pages_map(region, mapping, error);
    if (r == 0 && params->has_numa_node)
        r = bind_to_node(mapping, params->numa_node, error);
    if (r == 0)
        r = fault_in(region, &faulting, error);
    promised_bytes -= faulting.promised;
    return r;
}
