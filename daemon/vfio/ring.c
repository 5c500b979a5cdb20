/* SPDX-License-Identifier: MIT */
/* Making, reading and arming an event queue. */
#include "daemon/vfio/ring.h"

#include "daemon/base/thread.h"
#include "daemon/mlx5/abandon.h"
#include "daemon/mlx5/barrier.h"

#include <endian.h>
#include <stdatomic.h>
#include <string.h>

#define CONSUMED_MASK 0xffffff
#define EQN_SHIFT 24

static uint8_t *entry_at(const struct rd_ring *ring, uint32_t position)
{
    return (uint8_t *)ring->eq->vaddr + (size_t)(position % ring->entries) * PRM_EQE_BYTES;
}

static _Atomic uint8_t *owner_at(const struct rd_ring *ring, uint32_t position)
{
    return (_Atomic uint8_t *)(entry_at(ring, position) + prm_byte(PRM_EQE_OWNER));
}

static bool is_written(const struct rd_ring *ring, uint32_t position)
{
    uint8_t owner = atomic_load_explicit(owner_at(ring, position), memory_order_relaxed);

    /* Whatever is read next, the entry or an earlier owner bit, must be at least as new. */
    RD_DMA_READ_BARRIER();
    return (owner & 1) == position / ring->entries % 2;
}

static void arm(const struct rd_ring *ring)
{
    volatile uint32_t *doorbell = (void *)((char *)ring->uar->base_addr + PRM_EQ_ARM_REGISTER);

    /* This gives entries back to the device, so reading and marking them must be over. */
    RD_DMA_READ_BARRIER();
    RD_DMA_WRITE_BARRIER();
    *doorbell = htobe32(ring->eqn << EQN_SHIFT | (ring->consumed & CONSUMED_MASK));
}

int rd_ring_open(struct rd_ring *ring, struct ibv_context *verbs, struct rd_ring_wish *wish)
{
    rd_assert_on_worker();
    unsigned int log_entries = g_bit_storage(wish->entries - 1);

    ring->uar = mlx5dv_devx_alloc_uar(verbs, MLX5DV_UAR_ALLOC_TYPE_NC);
    if (!ring->uar)
        return rd_errno();
    prm_set(wish->in, PRM_IN_OPCODE, PRM_OP_CREATE_EQ);
    prm_set(wish->in, PRM_EQ_LOG_SIZE, log_entries);
    prm_set(wish->in, PRM_EQ_UAR, ring->uar->page_id);
    prm_set(wish->in, PRM_EQ_VECTOR, wish->vector);
    ring->eq =
        mlx5dv_devx_create_eq(verbs, wish->in, sizeof(wish->in), wish->out, sizeof(wish->out));
    if (!ring->eq) {
        int r = rd_errno();

        g_clear_pointer(&ring->uar, mlx5dv_devx_free_uar);
        return r;
    }
    ring->eqn = prm_get(wish->out, PRM_EQ_NUMBER);
    ring->entries = 1U << log_entries;
    /* The library hands the buffer to the device as it came from the allocator. */
    for (uint32_t i = 0; i < ring->entries; i++)
        *owner_at(ring, i) = 1;
    arm(ring);
    return 0;
}

int rd_ring_close(struct rd_ring *ring)
{
    rd_assert_on_worker();
    if (!ring->eq)
        return 0;

    const void *buffer = ring->eq->vaddr;
    int r = rd_status(mlx5dv_devx_destroy_eq(ring->eq));

    if (r < 0)
        return r;
    /* libmlx5 leaks the buffer. Freeing it here would be a double free once that is fixed. */
    rd_abandon(buffer);
    mlx5dv_devx_free_uar(ring->uar);
    *ring = (struct rd_ring){0};
    return 0;
}

/*
 * Marking the buffer empty may have wiped out the very first entries, so reading starts at the
 * lowest that is there. Looking downward cannot miss one that is being written.
 */
static void find_start(struct rd_ring *ring)
{
    for (uint32_t i = ring->entries; i-- > 0;) {
        if (is_written(ring, i)) {
            ring->consumed = i;
            ring->has_started = true;
        }
    }
}

/* Reads at most one lap. If there is more, arming the queue raises another interrupt. */
void rd_ring_drain(struct rd_ring *ring, void (*take)(void *data, uint8_t *entry), void *data)
{
    rd_assert_on_loop();
    if (!ring->has_started)
        find_start(ring);
    for (uint32_t i = 0; ring->has_started && i < ring->entries && is_written(ring, ring->consumed);
         i++) {
        uint8_t entry[PRM_EQE_BYTES];

        memcpy(entry, entry_at(ring, ring->consumed++), sizeof(entry));
        take(data, entry);
    }
    arm(ring);
}
