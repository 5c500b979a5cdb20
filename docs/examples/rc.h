/* SPDX-License-Identifier: MIT */
/* The usual steps of connecting an RC QP on port 1, for the examples. */
#pragma once

#include <infiniband/verbs.h>

/* What each side tells the other. */
struct rc_endpoint {
    uint32_t qpn;
    uint32_t psn;
    uint16_t lid;
    uint8_t gid_index; /* for its own use */
    union ibv_gid gid;
};

/* For a QP that has one work request under way at a time. */
struct ibv_qp_init_attr rc_init_attr(struct ibv_cq *cq);

/* These return 0 or a negative errno. */

/* Asks rdmad which GID to use. */
int rc_describe(struct ibv_qp *qp, struct rc_endpoint *own);

int rc_connect(struct ibv_qp *qp, const struct rc_endpoint *own, const struct rc_endpoint *peer);

/* One RDMA read or write, from posting to completion. */
int rc_transfer(struct ibv_qp *qp, enum ibv_wr_opcode opcode, struct ibv_sge local,
                uint64_t remote_addr, uint32_t rkey);
