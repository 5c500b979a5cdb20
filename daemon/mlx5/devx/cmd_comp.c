/* SPDX-License-Identifier: MIT */
/* The cmd_comp kind, and the asynchronous queries whose replies it turns into events. */
#include "daemon/core/event.h"
#include "daemon/device/event_watch.h"
#include "daemon/mlx5/exchange.h"

#include <inttypes.h>

#define FEATURE "asynchronous DevX queries"

/* The library does not tell a reply's length, so it is carried in the low bits of wr_id. */
#define LENGTH_BITS 16

#define QUERY(X) \
    X(REF(devx_obj), id, "Id or name of the object", .required = true) \
    X(REF(cmd_comp), cmd_comp, "The channel whose devx_reply event is to bring the reply", \
      .required = true) \
    X(U32, wr_id, "A number of yours, which the event repeats") \
    RD_RAW_COMMAND(X, .required = true)
RD_PARAMS(async_query, QUERY);

#define REPLY(X) \
    X(U32, wr_id, "The number given to devx_obj.query_async") \
    X(U8, status, "The firmware's status; 0 is success") \
    X(STRING, status_name, "The name of a refusal", .optional = true) \
    X(U32, syndrome, "The firmware's detail of a refusal", .optional = true, .hex = true) \
    X(BYTES, out, "The output mailbox")
RD_RESULT(devx_reply, REPLY);

static const struct rd_event_type reply_event = {
    "devx_reply", "The firmware has answered an asynchronous query", LOG_DEBUG, devx_reply_record};

static int check(struct rd_call *call)
{
    call->cost.descriptors = 1;
    return rd_need_devx(call, FEATURE);
}

static int create(struct rd_call *call)
{
    int r = rd_need_devx(call, FEATURE);

    if (r == 0)
        r = RD_CREATED(call, mlx5dv_devx_cmd_comp, mlx5dv_devx_create_cmd_comp(call->verbs));
    return rd_name_feature(call, r, FEATURE);
}

static int destroy(struct rd_call *call)
{
    mlx5dv_devx_destroy_cmd_comp(RD_HW_OF(call->object, mlx5dv_devx_cmd_comp));
    return 0;
}

static void relay(const struct rd_object *channel, struct mlx5dv_devx_async_cmd_hdr *answer)
{
    struct devx_reply reply = {
        .wr_id = answer->wr_id >> LENGTH_BITS,
        .status = prm_get(answer->out_data, PRM_OUT_STATUS),
        .out = {answer->out_data, (uint16_t)answer->wr_id},
    };

    if (reply.status != PRM_STATUS_OK) {
        RD_SET(&reply, status_name, (char *)rd_firmware_status_name(reply.status));
        RD_SET(&reply, syndrome, prm_get(answer->out_data, PRM_OUT_SYNDROME));
    }
    rd_event_emit(&(struct rd_event){&reply_event, .object = channel, .details = &reply},
                  "The firmware has %s query %" PRIu32 " on %s.",
                  reply.status == PRM_STATUS_OK ? "answered" : "refused", reply.wr_id, channel->id);
}

static enum rd_event_read read_one(struct rd_context *context G_GNUC_UNUSED, void *data)
{
    const struct rd_object *channel = data;
    size_t room = sizeof(struct mlx5dv_devx_async_cmd_hdr) + UINT16_MAX;
    g_autofree struct mlx5dv_devx_async_cmd_hdr *answer = g_malloc0(room);
    int failure =
        mlx5dv_devx_get_async_cmd_comp(RD_HW_OF(channel, mlx5dv_devx_cmd_comp), answer, room);

    if (failure)
        return failure == EAGAIN || failure == EINTR ? RD_READ_NOTHING : RD_READ_BROKEN;
    relay(channel, answer);
    return RD_READ_ONE;
}

static void attach(struct rd_object *object)
{
    int fd = RD_HW_OF(object, mlx5dv_devx_cmd_comp)->fd;

    RD_EXTRA_OF(object, rd_channel)->watch =
        rd_event_watch_new(object->context, fd, read_one, object);
}

static int start_query(struct rd_call *call)
{
    const struct async_query *p = RD_PARAMS_OF(call, async_query);
    g_auto(rd_exchange) exchange = rd_exchange_raw(&p->in, p->outlen);
    int r = rd_status(mlx5dv_devx_obj_query_async(RD_HW_OF(p->id, mlx5dv_devx_obj), p->in.data,
                                                  p->in.length, p->outlen,
                                                  (uint64_t)p->wr_id << LENGTH_BITS | p->outlen,
                                                  RD_HW_OF(p->cmd_comp, mlx5dv_devx_cmd_comp)));

    if (r == -EAGAIN)
        return rd_fail(call->error, EAGAIN, "Too many replies are under way on %s.",
                       p->cmd_comp->id);
    return rd_exchange_status(call, &exchange, -r);
}

static const struct rd_kind kind = {
    .name = "cmd_comp",
    .doc = "Command completion channel: turns replies to asynchronous queries into events (mlx5)",
    .params = rd_empty_record,
    .state = rd_empty_record,
    RD_EXTRA(rd_channel),
    .role = RD_ADMIN,
    .check = check,
    .create = create,
    .destroy = destroy,
    .attach = attach,
    .detach = rd_channel_detach,
};

static const struct rd_method methods[] = {
    {"devx_obj.query_async", "Ask the firmware about a DevX object, and get the reply as an event",
     async_query_record, rd_empty_record, .role = RD_ADMIN, .effect = RD_READS, .run = start_query},
    {0},
};

static const struct rd_event_type *const events[] = {&reply_event, NULL};

RD_MODULE(cmd_comp, .kind = &kind, .methods = methods, .events = events);
