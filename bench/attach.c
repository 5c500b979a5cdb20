/* SPDX-License-Identifier: MIT */
/*
 * Times one way for a new process to get registered memory, and prints the seconds it took.
 *
 *     attach own BYTES      allocating, touching and registering it
 *     attach region NAME    attaching, and then touching every page for the first time
 */
#include "bench/timing.h"

#include <rdmad-verbs.h>
#include <string.h>
#include <sys/mman.h>

static void touch(volatile char *bytes, size_t size)
{
    size_t page = sysconf(_SC_PAGESIZE);

    for (size_t offset = 0; offset < size; offset += page)
        bytes[offset] = 1;
}

/* Opening the device counts, as it does for attaching. */
static int time_own(size_t size)
{
    double start = now();
    struct ibv_device **devices = ibv_get_device_list(NULL);
    struct ibv_context *context = devices && devices[0] ? ibv_open_device(devices[0]) : NULL;
    struct ibv_pd *pd = context ? ibv_alloc_pd(context) : NULL;
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct ibv_mr *mr = NULL;

    if (pd && memory != MAP_FAILED) {
        touch(memory, size);
        mr = ibv_reg_mr(pd, memory, size,
                        IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ);
    }
    if (!mr) {
        perror("attach: no registered memory");
        exit(EXIT_FAILURE);
    }
    printf("%.6f\n", now() - start);
    ibv_dereg_mr(mr);
    ibv_dealloc_pd(pd);
    ibv_close_device(context);
    ibv_free_device_list(devices);
    return EXIT_SUCCESS;
}

static int time_region(const char *name)
{
    struct rdmad_attach_error error;
    struct rdmad_region *region;
    double start = now();

    if (rdmad_region_attach(NULL, name, NULL, 0, &region, &error) < 0) {
        fprintf(stderr, "attach: %s\n", error.message);
        return EXIT_FAILURE;
    }

    double attached = now();

    touch(rdmad_region_address(region), rdmad_region_size(region));
    printf("%.6f %.6f\n", attached - start, now() - attached);
    rdmad_region_detach(region);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "own") == 0)
        return time_own(strtoull(argv[2], NULL, 10));
    if (argc == 3 && strcmp(argv[1], "region") == 0)
        return time_region(argv[2]);
    fprintf(stderr, "usage: attach own BYTES | attach region NAME\n");
    return 2;
}
