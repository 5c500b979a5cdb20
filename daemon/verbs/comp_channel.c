/* SPDX-License-Identifier: MIT */
/* The comp_channel kind. */
#include "daemon/device/event_watch.h"
#include "daemon/verbs/cq.h"

static int check(struct rd_call *call)
{
    call->cost.descriptors = 1;
    return 0;
}

static int create(struct rd_call *call)
{
    return RD_CREATED(call, ibv_comp_channel, ibv_create_comp_channel(call->verbs));
}

static int destroy(struct rd_call *call)
{
    return rd_status(ibv_destroy_comp_channel(RD_HW_OF(call->object, ibv_comp_channel)));
}

static enum rd_event_read read_one(struct rd_context *context G_GNUC_UNUSED, void *channel)
{
    struct ibv_cq *cq;
    void *object;

    errno = 0;
    if (ibv_get_cq_event(channel, &cq, &object) != 0)
        return errno == EAGAIN || errno == EINTR ? RD_READ_NOTHING : RD_READ_BROKEN;
    /* At once: a destroy waits for ever for an event that was read and not acknowledged. */
    ibv_ack_cq_events(cq, 1);
    rd_cq_notify(object);
    return RD_READ_ONE;
}

static void attach(struct rd_object *object)
{
    struct ibv_comp_channel *channel = RD_HW_OF(object, ibv_comp_channel);

    RD_EXTRA_OF(object, rd_channel)->watch =
        rd_event_watch_new(object->context, channel->fd, read_one, channel);
}

static const struct rd_kind kind = {
    .name = "comp_channel",
    .doc = "Completion channel: lets CQs raise events",
    .params = rd_empty_record,
    .state = rd_empty_record,
    RD_EXTRA(rd_channel),
    .check = check,
    .create = create,
    .destroy = destroy,
    .attach = attach,
    .detach = rd_channel_detach,
};

RD_MODULE(comp_channel, .kind = &kind);
