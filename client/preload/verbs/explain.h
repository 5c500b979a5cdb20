/* SPDX-License-Identifier: MIT */
/* Finding the cause of a failure, and reporting it. `error` is a positive errno. All keep errno. */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

/* What the program has told a QP. A QP in the error state no longer answers with all of it. */
struct connection {
    uint32_t qp_num;       /* 0 if the CQ does not tell */
    enum ibv_qp_type type; /* 0 if the QP is unknown */
    uint8_t port;
    bool has_peer;
    uint32_t peer_qp_num;
    struct ibv_ah_attr address;
    union ibv_gid gid; /* what address.grh.sgid_index stood for at the time */
    enum ibv_mtu path_mtu;
    uint8_t timeout, retry_count, rnr_retry;
};

void explain_registration(struct ibv_context *context, const void *address, size_t length,
                          unsigned int access, int error);
void explain_dmabuf_registration(struct ibv_context *context, size_t length, int error);

/* Only a lack of memory: programs find a device's limits by asking for too much. */
void explain_creation(struct ibv_context *context, const char *what, int error);

/* `port` is the QP's so far, or 0. */
void explain_transition(struct ibv_qp *qp, uint8_t port, const struct ibv_qp_attr *attr, int mask,
                        int error);

void explain_completion(struct ibv_context *context, const struct connection *connection,
                        const struct ibv_wc *completion);
