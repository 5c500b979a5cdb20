/* SPDX-License-Identifier: MIT */
/* The types of QP, and what each can do. */
#pragma once

#include "daemon/core/kind.h"

#include <infiniband/verbs.h>

/* Types that the verbs tell apart by other attributes. They continue enum ibv_qp_type. */
#define RD_QPT_DCI (IBV_QPT_DRIVER + 1)
#define RD_QPT_DCT (IBV_QPT_DRIVER + 2)
#define RD_QPT_RSS (IBV_QPT_DRIVER + 3)

extern const struct rd_name rd_qp_types[];

struct rd_qp_traits {
    uint32_t type;
    enum ibv_qp_type verbs_type;
    const char *feature; /* as in "mlx5_0 does not support ..." */
    uint32_t opcodes;    /* a bit for each ibv_wr_opcode that it can post */
    bool takes_receives;
    bool is_ethernet; /* it sees whole frames, and so is for admins */
};

uint32_t rd_qp_type(const struct rd_object *qp);
const char *rd_qp_type_name(const struct rd_object *qp);
const struct rd_qp_traits *rd_qp_traits(const struct rd_object *qp);

bool rd_qp_can_send(const struct rd_object *qp, enum ibv_wr_opcode opcode);

/* Refuses the call's QP to a session without the role for its type, even if that owns it. */
int rd_qp_check_role(struct rd_call *call);

/* The same, and it must be of a type that can be modified. */
int rd_qp_check_has_states(struct rd_call *call);
