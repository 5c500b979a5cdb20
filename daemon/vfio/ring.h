/* SPDX-License-Identifier: MIT */
/* An event queue of the daemon's own on a VFIO device. */
#pragma once

#include "common/prm/command.h"
#include "common/prm/eq.h"

#include <infiniband/mlx5dv.h>

struct rd_ring_wish {
    uint32_t vector;
    uint32_t entries; /* at least */

    uint8_t in[PRM_CREATE_EQ_IN_BYTES];
    uint8_t out[PRM_HEADER_BYTES]; /* tells why, after -EREMOTEIO */
};

/* All zeroes is a closed one. */
struct rd_ring {
    struct mlx5dv_devx_eq *eq;
    struct mlx5dv_devx_uar *uar;
    uint32_t eqn, entries;
    uint32_t consumed;
    bool has_started;
};

static inline void rd_ring_want(struct rd_ring_wish *wish, unsigned int event_type)
{
    prm_set(wish->in, PRM_EQ_WANTS(event_type), 1);
}

/* On a worker. If closing fails, it stays open. */
int rd_ring_open(struct rd_ring *ring, struct ibv_context *verbs, struct rd_ring_wish *wish);
int rd_ring_close(struct rd_ring *ring);

/* On the loop: hands over a copy of each new entry, and asks for the next interrupt. */
void rd_ring_drain(struct rd_ring *ring, void (*take)(void *data, uint8_t *entry), void *data);
