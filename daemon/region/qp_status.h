/* SPDX-License-Identifier: MIT */
/* The state and the peer of an attacher's QP, as the kernel has them. For workers. */
#pragma once

#include "daemon/region/qp_table.h"

struct rd_qp_status {
    bool is_known;
    enum ibv_qp_state state;
    uint32_t dest_qp_num; /* this and the LID are 0 if there is none */
    uint16_t dlid;
    bool has_dgid;
    struct rd_gid dgid;
};

/* QP number -> rd_qp_status, for every QP on its device; empty if the kernel does not tell. */
GHashTable *rd_qp_statuses_on(const struct rd_registration *registration);

/* A QP in a shared context is asked by its handle. Any other is looked up in `statuses`. */
struct rd_qp_status rd_qp_status_of(const struct rd_reported_qp *qp, GHashTable *statuses);
