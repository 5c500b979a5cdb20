/* SPDX-License-Identifier: MIT */
/* The free-running counter, and the page that relates it to the time of day. */

#include "emulator/core/clock.h"

#include <rdma/mlx5-abi.h>
#include <stdatomic.h>
#include <time.h>

#define NSEC_PER_SEC UINT64_C(1000000000)
#define COUNTER_MASK ((UINT64_C(1) << 41) - 1)

enum {
    SHIFT = 23,
    CYCLES_PER_SECOND = CLOCK_KHZ * 1000,
};

static struct pages *counter_page, *info_page;

static uint64_t nanoseconds(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * NSEC_PER_SEC + now.tv_nsec;
}

uint64_t clock_cycles(void)
{
    return (unsigned __int128)nanoseconds(CLOCK_MONOTONIC) * CYCLES_PER_SECOND / NSEC_PER_SEC;
}

/*
 * Readers give up after a few tries at a page that is being written, so it is written rarely, and
 * between the two stores of `sign` there is nothing that could sleep.
 */
static void update_info(struct mlx5_ib_clock_info *info, uint64_t cycles)
{
    _Atomic uint32_t *sign = (_Atomic uint32_t *)&info->sign;
    uint64_t now;

    if (info->mult && cycles - info->cycles < 10ULL * CYCLES_PER_SECOND)
        return;
    now = nanoseconds(CLOCK_REALTIME);
    atomic_fetch_add(sign, MLX5_IB_CLOCK_INFO_KERNEL_UPDATING);
    info->nsec = now;
    info->cycles = cycles;
    info->mult = (NSEC_PER_SEC << SHIFT) / CYCLES_PER_SECOND;
    info->shift = SHIFT;
    info->mask = COUNTER_MASK;
    info->overflow_period = 60 * NSEC_PER_SEC;
    atomic_fetch_add(sign, MLX5_IB_CLOCK_INFO_KERNEL_UPDATING);
}

void clock_update(void)
{
    uint64_t cycles = clock_cycles();

    if (counter_page)
        atomic_store((_Atomic uint64_t *)counter_page->base, htobe64(cycles));
    if (info_page)
        update_info(info_page->base, cycles);
}

struct pages *clock_pages(unsigned command)
{
    struct pages **pages = command == MLX5_IB_MMAP_CORE_CLOCK ? &counter_page : &info_page;

    if (command != MLX5_IB_MMAP_CORE_CLOCK && command != MLX5_IB_MMAP_CLOCK_INFO)
        return NULL;
    if (!*pages)
        *pages = pages_new("rdmad-emu-clock", 1);
    clock_update();
    return *pages;
}
