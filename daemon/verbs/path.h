/* SPDX-License-Identifier: MIT */
/* Paths to a peer (ibv_ah_attr), for address handles and QPs. */
#pragma once

#include "daemon/core/kind.h"
#include "daemon/device/inventory.h"

extern const struct rd_name rd_static_rates[];

/* How packets are marked on the way. */
#define RD_PATH_CLASS(X) \
    X(U8, sl, "Service level", .max = 15) \
    X(U8, traffic_class, "Traffic class: DSCP and ECN") \
    X(U8, hop_limit, "Most routers to cross", .initial = 64) \
    X(U32, flow_label, "Flow label", .max = 0xfffff) \
    X(ENUM(rd_static_rates), static_rate, "Rate not to exceed")
RD_PARAMS(rd_path_class, RD_PATH_CLASS);

#define RD_PATH(X) \
    X(GID, dgid, "The peer's GID, which RoCE requires; it makes the path global", .column = true) \
    X(U16, dlid, "The peer's LID, on InfiniBand") \
    X(U8, port_num, "Local port; by default the QP's, or 1", .min = 1) \
    X(U8, sgid_index, "Index of the local GID; by default the best for \"dgid\"") \
    X(U8, src_path_bits, "Path bits of the local LID", .max = 127) \
    X(INLINE(rd_path_class), class, "")
RD_PARAMS(rd_path, RD_PATH);

/* On a worker. Chooses what the path leaves open, and refuses what the port cannot use. */
int rd_path_resolve(struct rd_call *call, const struct rd_path *path, uint8_t default_port,
                    struct ibv_ah_attr *attr);

void rd_path_from_verbs(const struct ibv_ah_attr *attr, struct rd_path *path);

/* Passes `r` on, and explains the errors of a failed neighbour look-up. */
int rd_explain_unreachable(struct rd_call *call, int r, const struct ibv_ah_attr *attr);
