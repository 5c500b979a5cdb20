/* SPDX-License-Identifier: MIT */
/* The pd kind. */
#include "daemon/core/kind.h"
#include "daemon/device/provider.h"

#include <infiniband/verbs.h>

#define STATE(X) X(U32, handle, "The kernel's handle for it")
RD_RESULT(state, STATE);

static int create(struct rd_call *call)
{
    struct ibv_pd *pd = ibv_alloc_pd(call->verbs);
    struct state *state = RD_STATE_OF(call->object, state);

    if (pd)
        state->handle = pd->handle;
    return RD_CREATED(call, ibv_pd, pd);
}

static int destroy(struct rd_call *call)
{
    return rd_status(ibv_dealloc_pd(RD_HW_OF(call->object, ibv_pd)));
}

static const struct rd_kind kind = {
    .name = "pd",
    .doc = "Protection domain: queues reach only the memory registered in theirs",
    .params = rd_empty_record,
    .state = state_record,
    .needs.feature = &rd_basic_verbs,
    .create = create,
    .destroy = destroy,
};

RD_MODULE(pd, .kind = &kind);
