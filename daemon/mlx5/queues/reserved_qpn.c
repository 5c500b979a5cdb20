/* SPDX-License-Identifier: MIT */
/* The reserved_qpn kind. */
#include "daemon/mlx5/abandon.h"
#include "daemon/mlx5/support.h"

#define FEATURE "reserved QP numbers"

#define STATE(X) X(U32, qpn, "The number", .column = true)
RD_RESULT(state, STATE);

static int check(struct rd_call *call)
{
    return rd_need_devx(call, FEATURE);
}

static int create(struct rd_call *call)
{
    struct state *state = RD_STATE_OF(call->object, state);
    int r = check(call);

    if (r < 0)
        return r;
    RD_MAY_BE_ABANDONED(r = rd_status(mlx5dv_reserved_qpn_alloc(call->verbs, &state->qpn)));
    /* The library has no object for it, only the number. */
    return r < 0 ? rd_name_feature(call, r, FEATURE) : RD_CREATED(call, state, state);
}

static int destroy(struct rd_call *call)
{
    const struct state *state = RD_STATE_OF(call->object, state);

    return rd_status(mlx5dv_reserved_qpn_dealloc(call->verbs, state->qpn));
}

static const struct rd_kind kind = {
    .name = "reserved_qpn",
    .doc = "A QP number that no QP of the device has, to name a connection that needs none",
    .params = rd_empty_record,
    .state = state_record,
    .check = check,
    .create = create,
    .destroy = destroy,
};

RD_MODULE(reserved_qpn, .kind = &kind);
