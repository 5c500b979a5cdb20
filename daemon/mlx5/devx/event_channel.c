/* SPDX-License-Identifier: MIT */
/* The event_channel kind: subscriptions to the firmware's events, relayed as the daemon's. */
#include "daemon/core/event.h"
#include "daemon/device/event_watch.h"
#include "daemon/mlx5/devx/eqe.h"
#include "daemon/mlx5/support.h"

#include <inttypes.h>

#define FEATURE "DevX events"
#define MAX_EVENTS 16 /* the kernel's limit for one call */

/* A subscription's cookie is the number in its object's id, or this. */
#define THE_DEVICE 0

#define PARAMS(X) \
    X(BOOL, omit_data, \
      "Report only the source, and let the kernel merge repeats; it never overflows", \
      .always = true, .column = true)
RD_PARAMS(params, PARAMS);

#define SUBSCRIPTION(X) \
    X(REF(event_channel), id, "Id or name of the channel", .required = true) \
    X(REF(devx_obj), source, "The object whose events these are; by default the device") \
    X(LIST(ENUM(rd_firmware_events)), events, "Events, by name", .max = MAX_EVENTS) \
    X(LIST(U8), event_nums, "More events, by the firmware's numbers", .max = MAX_EVENTS) \
    X(FD, eventfd, "An eventfd that is to count a single event, which is then not relayed")
RD_PARAMS(devx_subscription, SUBSCRIPTION);

#define DETAILS(X) \
    X(STRING, source, "Id of the devx_obj that raised it, unless the device did", \
      .optional = true) \
    X(INLINE(rd_eqe), entry, "What it was, unless the channel omits data")
RD_RESULT(devx_event, DETAILS);

static const struct rd_event_type firmware_event = {
    "devx_event", "The firmware has raised an event that a channel subscribes to", LOG_DEBUG,
    devx_event_record};
static const struct rd_event_type overflow_event = {
    "devx_overflow", "The kernel has dropped events of a channel", LOG_WARNING, NULL};

static int check(struct rd_call *call)
{
    call->cost.descriptors = 1;
    return rd_need_devx(call, FEATURE);
}

static int create(struct rd_call *call)
{
    const struct params *p = RD_PARAMS_OF(call, params);
    uint32_t flags = p->omit_data ? MLX5DV_DEVX_CREATE_EVENT_CHANNEL_FLAGS_OMIT_EV_DATA : 0;
    int r = rd_need_devx(call, FEATURE);

    if (r == 0)
        r = RD_CREATED(call, mlx5dv_devx_event_channel,
                       mlx5dv_devx_create_event_channel(call->verbs, flags));
    return rd_name_feature(call, r, FEATURE);
}

static int destroy(struct rd_call *call)
{
    mlx5dv_devx_destroy_event_channel(RD_HW_OF(call->object, mlx5dv_devx_event_channel));
    return 0;
}

/* `entry` is NULL if the channel omits data. */
static void relay(const struct rd_object *channel, uint64_t cookie, uint8_t *entry)
{
    g_autofree char *source =
        cookie == THE_DEVICE ? NULL : g_strdup_printf("devx_obj:%" PRIu64, cookie);
    struct devx_event details = {.source = source};
    struct rd_event event = {&firmware_event, .object = channel, .details = &details};

    if (entry) {
        details.entry = rd_eqe_decode(entry);
        event.port = rd_eqe_port(entry);
    }
    rd_event_emit(&event, "%s has raised %s.", source ? source : channel->context->device->name,
                  details.entry.has_event ? rd_name_of(rd_firmware_events, details.entry.event)
                                          : "an event");
}

static enum rd_event_read read_one(struct rd_context *context G_GNUC_UNUSED, void *data)
{
    const struct rd_object *channel = data;
    union {
        struct mlx5dv_devx_async_event_hdr header;
        uint8_t room[sizeof(struct mlx5dv_devx_async_event_hdr) + PRM_EQE_BYTES];
    } record;
    ssize_t length = mlx5dv_devx_get_event(RD_HW_OF(channel, mlx5dv_devx_event_channel),
                                           &record.header, sizeof(record));

    if (length < 0 && errno != EOVERFLOW)
        return errno == EAGAIN || errno == EINTR ? RD_READ_NOTHING : RD_READ_BROKEN;
    if (length < 0)
        rd_event_emit(&(struct rd_event){&overflow_event, .object = channel},
                      "The kernel has dropped events of %s.", channel->id);
    else
        relay(channel, record.header.cookie,
              length == sizeof(record) ? record.room + sizeof(record.header) : NULL);
    return RD_READ_ONE;
}

static void attach(struct rd_object *object)
{
    int fd = RD_HW_OF(object, mlx5dv_devx_event_channel)->fd;

    RD_EXTRA_OF(object, rd_channel)->watch =
        rd_event_watch_new(object->context, fd, read_one, object);
}

static int check_subscription(struct rd_call *call)
{
    const struct devx_subscription *p = RD_PARAMS_OF(call, devx_subscription);
    size_t count = p->events.count + p->event_nums.count;

    if (p->has_eventfd && count != 1)
        return rd_fail_param(call->error, "events", "An \"eventfd\" counts exactly one event.");
    if (count > 0 && count <= MAX_EVENTS)
        return 0;
    return rd_fail_param(call->error, "events",
                         "\"events\" and \"event_nums\" must have 1 to %d entries between them.",
                         MAX_EVENTS);
}

static int explain_refusal(struct rd_call *call, int r)
{
    const struct devx_subscription *p = RD_PARAMS_OF(call, devx_subscription);

    if (r == -EBADF && p->has_eventfd)
        return rd_fail_param(call->error, "eventfd", "\"eventfd\" is not an eventfd.");
    if (r != -EINVAL)
        return r;
    rd_fail_param(call->error, p->events.count ? "events" : "event_nums",
                  "%s does not offer all of these events%s.",
                  p->source ? p->source->id : call->device->name,
                  p->has_eventfd ? ", or \"eventfd\" is not an eventfd" : "");
    return rd_error_hint(call->error, "A queue's events need a \"source\"; a port's take none.");
}

static int subscribe(struct rd_call *call)
{
    const struct devx_subscription *p = RD_PARAMS_OF(call, devx_subscription);
    uint16_t numbers[MAX_EVENTS] = {0};
    size_t count = 0;
    int returned;

    RD_EACH (event, p->events)
        numbers[count++] = *event;
    RD_EACH (number, p->event_nums)
        numbers[count++] = *number;
    if (p->has_eventfd)
        returned = mlx5dv_devx_subscribe_devx_event_fd(
            RD_HW_OF(p->id, mlx5dv_devx_event_channel), p->eventfd,
            RD_HW_OF(p->source, mlx5dv_devx_obj), numbers[0]);
    else
        returned = mlx5dv_devx_subscribe_devx_event(
            RD_HW_OF(p->id, mlx5dv_devx_event_channel), RD_HW_OF(p->source, mlx5dv_devx_obj),
            count * sizeof(*numbers), numbers, p->source ? p->source->number : THE_DEVICE);
    return explain_refusal(call, rd_status(returned));
}

static const struct rd_kind kind = {
    .name = "event_channel",
    .doc = "DevX event channel: relays the firmware's events (mlx5)",
    .params = params_record,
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
    {"event_channel.subscribe", "Relay some events, until the channel or their source is destroyed",
     devx_subscription_record, .role = RD_ADMIN, .effect = RD_CHANGES_TARGET,
     .check = check_subscription, .run = subscribe},
    {0},
};

static const struct rd_event_type *const events[] = {&firmware_event, &overflow_event, NULL};

RD_MODULE(event_channel, .kind = &kind, .methods = methods, .events = events);
