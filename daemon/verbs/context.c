/* SPDX-License-Identifier: MIT */
/* The context kind: an open device. */
#include "daemon/core/kind.h"
#include "daemon/device/device.h"
#include "daemon/device/events.h"

#define STATE(X) \
    X(BOOL, is_default, \
      "Whether the daemon opened it for a \"device\" parameter, and closes it when nothing needs " \
      "it", \
      .key = "default", .column = true)
RD_RESULT(state, STATE);

static int check(struct rd_call *call)
{
    call->cost.descriptors = 2; /* commands and events */
    return 0;
}

static int create(struct rd_call *call)
{
    struct state *state = call->object->state;

    state->is_default = call->context->is_default;
    call->context->verbs = ibv_open_device(call->device->verbs);
    return rd_created(call, call->context->verbs);
}

static int destroy(struct rd_call *call)
{
    /* It cannot be kept: the library frees it whatever the outcome. */
    g_clear_pointer(&call->context->verbs, ibv_close_device);
    return 0;
}

static void attach(struct rd_object *object)
{
    rd_async_watch(object->context);
}

static void detach(struct rd_object *object)
{
    rd_async_unwatch(object->context);
}

static const struct rd_kind kind = {
    .name = "context",
    .doc = "An open device; objects can refer to each other only within one",
    .params = rd_empty_record,
    .state = state_record,
    .opens_context = true,
    .check = check,
    .create = create,
    .destroy = destroy,
    .attach = attach,
    .detach = detach,
};

RD_MODULE(context, .kind = &kind);
