/* SPDX-License-Identifier: MIT */
/*
 * Times one way for a new process to get registered memory and read every page of it.
 *
 *     attach own|own-huge BYTES     allocates, touches, registers and reads it
 *     attach region NAME THREADS    attaches, populates with that many threads, if any, and reads
 *
 * It prints the seconds until it had the MR, and until it had read the last page.
 */
#include "tests/bench/timing.h"

#include <err.h>
#include <pthread.h>
#include <rdmad-verbs.h>
#include <string.h>
#include <sys/mman.h>

#define MAX_THREADS 64

struct share {
    pthread_t thread;
    const struct rdmad_region *region;
    size_t offset, length;
};

static void write_pages(volatile char *bytes, size_t size)
{
    size_t page = sysconf(_SC_PAGESIZE);

    for (size_t offset = 0; offset < size; offset += page)
        bytes[offset] = 1;
}

static void read_pages(const volatile char *bytes, size_t size)
{
    size_t page = sysconf(_SC_PAGESIZE);

    for (size_t offset = 0; offset < size; offset += page)
        (void)bytes[offset];
}

/* Opening the device counts, as it does for attaching. */
static void time_own(size_t size, int flags)
{
    double start = now();
    struct ibv_device **devices = ibv_get_device_list(NULL);
    struct ibv_context *context = devices && devices[0] ? ibv_open_device(devices[0]) : NULL;
    struct ibv_pd *pd = context ? ibv_alloc_pd(context) : NULL;
    void *memory =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    struct ibv_mr *mr = NULL;

    if (pd && memory != MAP_FAILED) {
        write_pages(memory, size);
        mr = ibv_reg_mr(pd, memory, size,
                        IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ);
    }
    if (!mr)
        err(EXIT_FAILURE, "no registered memory");

    double registered = now();

    read_pages(memory, size);
    printf("%.6f %.6f\n", registered - start, now() - start);
    ibv_dereg_mr(mr);
    ibv_dealloc_pd(pd);
    ibv_close_device(context);
    ibv_free_device_list(devices);
}

static void *populate_share(void *data)
{
    const struct share *share = data;

    errno = -rdmad_region_populate(share->region, share->offset, share->length);
    if (errno)
        err(EXIT_FAILURE, "cannot populate the region");
    return NULL;
}

static void populate(const struct rdmad_region *region, size_t threads)
{
    struct share shares[MAX_THREADS];
    size_t size = rdmad_region_size(region);

    for (size_t i = 0; i < threads; i++) {
        size_t offset = size * i / threads;

        shares[i] = (struct share){
            .region = region, .offset = offset, .length = size * (i + 1) / threads - offset};
        if (pthread_create(&shares[i].thread, NULL, populate_share, &shares[i]) != 0)
            errx(EXIT_FAILURE, "cannot start a thread");
    }
    for (size_t i = 0; i < threads; i++)
        pthread_join(shares[i].thread, NULL);
}

static void time_region(const char *name, size_t threads)
{
    struct rdmad_attach_error error;
    struct rdmad_region *region;
    double start = now();

    if (rdmad_region_attach(NULL, name, NULL, 0, &region, &error) < 0)
        errx(EXIT_FAILURE, "%s", error.message);

    double attached = now();

    populate(region, threads < MAX_THREADS ? threads : MAX_THREADS);
    read_pages(rdmad_region_address(region), rdmad_region_size(region));
    printf("%.6f %.6f\n", attached - start, now() - start);
    rdmad_region_detach(region);
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "own") == 0)
        time_own(strtoull(argv[2], NULL, 10), 0);
    else if (argc == 3 && strcmp(argv[1], "own-huge") == 0)
        time_own(strtoull(argv[2], NULL, 10), MAP_HUGETLB);
    else if (argc == 4 && strcmp(argv[1], "region") == 0)
        time_region(argv[2], strtoul(argv[3], NULL, 10));
    else
        errx(2, "usage: attach own|own-huge BYTES | attach region NAME THREADS");
    return EXIT_SUCCESS;
}
