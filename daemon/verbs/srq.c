/* SPDX-License-Identifier: MIT */
/* The srq kind. */
#include "daemon/verbs/srq.h"

#include "daemon/device/device.h"
#include "daemon/device/events.h"
#include "daemon/verbs/cq.h"
#include "daemon/verbs/state_update.h"
#include "daemon/verbs/work.h"

static const struct rd_name srq_types[] = {{"basic", IBV_SRQT_BASIC}, {"xrc", IBV_SRQT_XRC}, {0}};

#define PARAMS(X) \
    X(ENUM(srq_types), srq_type, "Whether QPs name it (the default), or XRC senders do", \
      .tag = true, .always = true) \
    X(REF(pd), pd, "Protection domain", .required = true, .column = true) \
    X(REF(xrcd), xrcd, "XRC domain", .when = "xrc", .required = true) \
    X(REF(cq), cq, "CQ for its receive requests", .when = "xrc", .required = true) \
    X(U32, max_wr, "Least number of requests it must hold", .initial = 128, .min = 1, \
      .modifiable = true) \
    X(U32, max_sge, "Least number of scatter entries in each", .initial = 1, .min = 1) \
    X(U32, srq_limit, "Raise srq_limit_reached, once, when fewer requests are left; 0: never", \
      .modifiable = true)
RD_PARAMS(params, PARAMS);

#define STATE(X) \
    X(U32, max_wr, "How many requests it holds", .column = true) \
    X(U32, max_sge, "Most scatter entries in each") \
    X(U32, srq_limit, "The limit that is armed; 0 once its event has come", .column = true) \
    X(U32, srq_num, "What XRC senders give as \"remote_srqn\"", .optional = true) \
    X(BOOL, failed, "True once it has raised srq_err", .optional = true, .column = true) \
    X(U32, handle, "The kernel's handle for it")
RD_RESULT(state, STATE);

#define RECEIVING(X) \
    X(REF(srq), id, "Id or name of the SRQ", .required = true) \
    X(LIST(STRUCT(rd_recv_wr)), wrs, "The requests", .required = true)
RD_PARAMS(receiving, RECEIVING);

bool rd_srq_is_xrc(const struct rd_object *srq)
{
    return RD_PARAMS_OF(srq, params)->srq_type == IBV_SRQT_XRC;
}

static int check(struct rd_call *call)
{
    const struct ibv_device_attr *device = rd_device_attr(call->device);
    const struct params *p = RD_PARAMS_OF(call, params), *changes = RD_CHANGES_OF(call, params);

    if (device->max_srq == 0)
        return rd_unsupported(call, "shared receive queues");
    if (changes && changes->has_max_wr && !(device->device_cap_flags & IBV_DEVICE_SRQ_RESIZE))
        return rd_unsupported(call, "resizing an SRQ");
    if (p->srq_limit > p->max_wr)
        return rd_fail_param(call->error, "srq_limit",
                             "\"srq_limit\" must not be above \"max_wr\".");
    call->cost.pinned_bytes = rd_queue_bytes(p->max_wr, p->max_sge, 0);

    int r = rd_check_limit(call, "max_wr", p->max_wr, "max_srq_wr", device->max_srq_wr);

    return r < 0 ? r
                 : rd_check_limit(call, "max_sge", p->max_sge, "max_srq_sge", device->max_srq_sge);
}

static struct ibv_srq_init_attr_ex init_attr_of(const struct rd_call *call)
{
    const struct params *p = RD_PARAMS_OF(call, params);

    return (struct ibv_srq_init_attr_ex){
        .srq_context = call->object,
        .attr = {p->max_wr, p->max_sge, 0},
        .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                     (p->xrcd ? IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ : 0),
        .srq_type = p->srq_type,
        .pd = RD_HW_OF(p->pd, ibv_pd),
        .xrcd = RD_HW_OF(p->xrcd, ibv_xrcd),
        .cq = RD_HW_OF(p->cq, ibv_cq),
    };
}

static int create(struct rd_call *call)
{
    const struct params *p = RD_PARAMS_OF(call, params);
    struct state *state = RD_STATE_OF(call->object, state);
    struct ibv_srq_init_attr_ex init = init_attr_of(call);
    struct ibv_srq *srq = ibv_create_srq_ex(call->verbs, &init);
    int r = RD_CREATED(call, ibv_srq, srq);

    if (r < 0)
        return rd_name_feature(call, r, "SRQs of this type");
    *state = (struct state){.max_wr = init.attr.max_wr,
                            .max_sge = init.attr.max_sge,
                            .srq_limit = p->srq_limit,
                            .has_srq_num = p->xrcd != NULL,
                            .handle = srq->handle};
    if (state->has_srq_num)
        r = rd_status(ibv_get_srq_num(srq, &state->srq_num));
    /* The verbs ignore a limit that is given at creation. */
    if (r == 0 && p->srq_limit)
        r = rd_status(
            ibv_modify_srq(srq, &(struct ibv_srq_attr){.srq_limit = p->srq_limit}, IBV_SRQ_LIMIT));
    if (r < 0)
        ibv_destroy_srq(RD_TAKE_HW(call->object, ibv_srq));
    return r;
}

static int query(struct rd_object *srq)
{
    struct state *state = RD_STATE_OF(srq, state);
    struct ibv_srq_attr attr = {0};
    int r = rd_status(ibv_query_srq(RD_HW_OF(srq, ibv_srq), &attr));

    if (r == 0) {
        state->max_wr = attr.max_wr;
        state->srq_limit = attr.srq_limit;
    }
    return r;
}

static int refresh(struct rd_call *call)
{
    return query(call->object);
}

static int modify(struct rd_call *call)
{
    const struct params *p = RD_PARAMS_OF(call, params), *changes = RD_CHANGES_OF(call, params);
    struct state *state = RD_STATE_OF(call->object, state);
    struct ibv_srq_attr attr = {.max_wr = p->max_wr, .srq_limit = p->srq_limit};
    int mask =
        (changes->has_max_wr ? IBV_SRQ_MAX_WR : 0) | (changes->has_srq_limit ? IBV_SRQ_LIMIT : 0);
    int r = rd_status(ibv_modify_srq(RD_HW_OF(call->object, ibv_srq), &attr, mask));

    if (r == 0 && changes->has_max_wr)
        state->max_wr = attr.max_wr;
    if (r == 0 && changes->has_srq_limit)
        state->srq_limit = attr.srq_limit;
    return r;
}

static int destroy(struct rd_call *call)
{
    const struct params *p = RD_PARAMS_OF(call->object, params);
    int r = rd_status(ibv_destroy_srq(RD_HW_OF(call->object, ibv_srq)));

    if (r == 0 && p->cq)
        rd_cq_drop_orphans(p->cq);
    return r;
}

static int check_receive(struct rd_call *call)
{
    const struct receiving *p = RD_PARAMS_OF(call, receiving);

    return rd_recv_check(p->wrs.items, p->wrs.count, call->error);
}

static int receive(struct rd_call *call)
{
    const struct receiving *p = RD_PARAMS_OF(call, receiving);
    const struct state *state = RD_STATE_OF(call->object, state);

    return rd_recv_post(call, p->wrs.items, p->wrs.count, state->max_sge);
}

/* The limit may have been armed again since the event. */
static void record_limit(struct rd_object *srq)
{
    query(srq);
}

static void record_failure(struct rd_object *srq)
{
    RD_SET(RD_STATE_OF(srq, state), failed, true);
}

static void on_event(const struct rd_event *event)
{
    struct rd_object *low = rd_async_subject(event, IBV_EVENT_SRQ_LIMIT_REACHED);
    struct rd_object *failed = rd_async_subject(event, IBV_EVENT_SRQ_ERR);

    if (low) {
        if (low->phase == RD_LIVE)
            RD_SHOWN_STATE_OF(low, state)->srq_limit = 0;
        rd_state_update_queue(low, record_limit);
    } else if (failed) {
        if (failed->phase == RD_LIVE)
            RD_SET(RD_SHOWN_STATE_OF(failed, state), failed, true);
        rd_state_update_queue(failed, record_failure);
    }
}

static const struct rd_kind kind = {
    .name = "srq",
    .doc = "Shared receive queue: receive requests for several QPs",
    .params = params_record,
    .state = state_record,
    .has_events = true,
    .check = check,
    .create = create,
    .modify = modify,
    .refresh = refresh,
    .destroy = destroy,
};

static const struct rd_method methods[] = {
    {"srq.post_recv", "Post receive requests", receiving_record, rd_posted_record,
     .effect = RD_CHANGES_TARGET, .check = check_receive, .run = receive},
    {0},
};

RD_MODULE(srq, .kind = &kind, .methods = methods, .on_event = on_event);
