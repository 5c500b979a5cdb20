/* SPDX-License-Identifier: MIT */
/* A lane: one side's part of a pull on one rail. It has a QP, and a key for the region. */
#pragma once

#include "client/rdmactl/fabric/qp.h"
#include "client/rdmactl/region/mapping.h"

/* How many reads a lane can have under way. */
#define LANE_DEPTH 64

/* The region of this side, as all its lanes see it. */
struct lane_region {
    struct rdmad *client;
    const struct mapping *mapping;
    bool is_source; /* then peers get a key that can only read, and else none at all */
};

/* Set the first, and zero the rest. */
struct lane {
    const struct rail *rail; /* borrowed */
    struct rd_error error;   /* why it could not be opened or connected */
    struct open_rail open;
    struct rdmad_region *shared; /* has the context, PD and MR; NULL if those are the lane's own */
    struct ibv_mr *mr;
    uint64_t iova; /* of the region's first byte */
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct endpoint endpoint;
};

/*
 * Opens each lane, which then has a QP or an error, and must be closed in both cases. Uses the
 * daemon's registration where it can, which takes no time and no locked memory.
 */
void lanes_open(GPtrArray *lanes, const struct lane_region *region);

int lane_connect(struct lane *lane, const struct rail *far_rail, const struct endpoint *far);

/* Afterwards the device no longer touches the region for it. Accepts one that is zeroed. */
void lane_close(struct lane *lane);
