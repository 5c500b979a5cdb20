/* SPDX-License-Identifier: MIT */
/*
 * The verbs' asynchronous events. An object's events come on its own context. Those of a port or a
 * device come on every context, and are relayed from the daemon's own.
 */
#include "daemon/device/events.h"

#include "daemon/base/log.h"
#include "daemon/core/kind.h"
#include "daemon/device/affected.h"
#include "daemon/device/device.h"
#include "daemon/device/discovery.h"
#include "daemon/device/event_watch.h"
#include "daemon/device/own_context.h"

/* Newer than rdma-core 44. */
#define EVENT_DEVICE_SPEED_CHANGE (IBV_EVENT_WQ_FATAL + 1)

enum subject {
    DEVICE,
    PORT,
    CQ,
    QP,
    SRQ,
    WQ,
};

const struct rd_event_type rd_device_added_event = {
    "device_added", "A device appeared, or works again", LOG_INFO, NULL};
const struct rd_event_type rd_device_removed_event = {
    "device_removed", "A device went, and its objects are lost", LOG_NOTICE, NULL};
const struct rd_event_type rd_device_renamed_event = {"device_renamed", "A device has a new name",
                                                      LOG_INFO, rd_renaming_record};
const struct rd_event_type rd_device_hung_event = {
    "device_hung", "A call to a device passed its deadline", LOG_ERR, NULL};
const struct rd_event_type rd_device_fatal_event = {
    "device_fatal", "A device failed, and its objects are lost", LOG_ERR, NULL};
const struct rd_event_type rd_device_released_event = {
    "device_released", "The daemon closed a device, as an admin or the settings asked", LOG_NOTICE,
    NULL};
const struct rd_event_type rd_gid_change_event = {
    "gid_change", "A GID came, went or moved; \"objects\" still send from its old index", LOG_INFO,
    rd_gid_move_record};

/* The code, what it is about, the name, the journal's priority and what it says of its subject. */
#define RELAYED(X) \
    X(IBV_EVENT_CQ_ERR, CQ, cq_err, LOG_NOTICE, "has overflowed or failed") \
    X(IBV_EVENT_QP_FATAL, QP, qp_fatal, LOG_NOTICE, "has failed, and is in the error state") \
    X(IBV_EVENT_QP_REQ_ERR, QP, qp_req_err, LOG_NOTICE, "received an invalid request") \
    X(IBV_EVENT_QP_ACCESS_ERR, QP, qp_access_err, LOG_NOTICE, "refused a remote access") \
    X(IBV_EVENT_COMM_EST, QP, comm_est, LOG_INFO, "received its first packet") \
    X(IBV_EVENT_SQ_DRAINED, QP, sq_drained, LOG_INFO, "has drained its send queue") \
    X(IBV_EVENT_PATH_MIG, QP, path_mig, LOG_INFO, "has moved to its alternate path") \
    X(IBV_EVENT_PATH_MIG_ERR, QP, path_mig_err, LOG_NOTICE, \
      "failed to move to its alternate path") \
    X(IBV_EVENT_QP_LAST_WQE_REACHED, QP, qp_last_wqe_reached, LOG_INFO, \
      "takes no more requests from its SRQ") \
    X(IBV_EVENT_SRQ_ERR, SRQ, srq_err, LOG_NOTICE, "has failed") \
    X(IBV_EVENT_SRQ_LIMIT_REACHED, SRQ, srq_limit_reached, LOG_INFO, "has fallen below its limit") \
    X(IBV_EVENT_WQ_FATAL, WQ, wq_fatal, LOG_NOTICE, "has failed, and is in the error state") \
    X(IBV_EVENT_PORT_ACTIVE, PORT, port_active, LOG_NOTICE, "is up") \
    X(IBV_EVENT_PORT_ERR, PORT, port_err, LOG_WARNING, "is down") \
    X(IBV_EVENT_LID_CHANGE, PORT, lid_change, LOG_INFO, "has a new LID") \
    X(IBV_EVENT_PKEY_CHANGE, PORT, pkey_change, LOG_INFO, "has new partition keys") \
    X(IBV_EVENT_SM_CHANGE, PORT, sm_change, LOG_INFO, "has a new subnet manager") \
    X(IBV_EVENT_CLIENT_REREGISTER, PORT, client_reregister, LOG_INFO, \
      "is asked by the subnet manager to register again") \
    X(EVENT_DEVICE_SPEED_CHANGE, DEVICE, device_speed_change, LOG_INFO, "has changed its speed")

#define SUBJECT_DEVICE "A device "
#define SUBJECT_PORT "A port "
#define SUBJECT_CQ "A CQ "
#define SUBJECT_QP "A QP "
#define SUBJECT_SRQ "An SRQ "
#define SUBJECT_WQ "A WQ "

#define AS_RELAYED(code, subject, name, priority, phrase) \
    [code] = {{#name, SUBJECT_##subject phrase, priority, NULL}, subject, phrase},
#define AS_TYPE(code, ...) &relayed[code].type,

static const struct relayed {
    struct rd_event_type type;
    enum subject subject;
    const char *phrase;
} relayed[] = {RELAYED(AS_RELAYED)};

/* Every kind gives the library its rd_object as the context pointer. */
static struct rd_object *object_of(const struct ibv_async_event *event, enum subject subject)
{
    switch (subject) {
    case CQ:
        return event->element.cq->cq_context;
    case QP:
        return event->element.qp->qp_context;
    case SRQ:
        return event->element.srq->srq_context;
    case WQ:
        return event->element.wq->wq_context;
    default:
        return NULL;
    }
}

static const struct relayed *relayed_as(enum ibv_event_type code)
{
    return (size_t)code < G_N_ELEMENTS(relayed) && relayed[code].phrase ? &relayed[code] : NULL;
}

struct rd_object *rd_async_subject(const struct rd_event *event, enum ibv_event_type code)
{
    return event->type == &relayed[code].type ? (struct rd_object *)event->object : NULL;
}

static void relay_from_object(const struct relayed *how, const struct rd_object *object)
{
    struct rd_event event = {.type = &how->type, .object = object};

    if (object->name)
        rd_event_emit(&event, "%s (%s) %s.", object->id, object->name, how->phrase);
    else
        rd_event_emit(&event, "%s %s.", object->id, how->phrase);
}

void rd_async_relay(struct rd_device *device, enum ibv_event_type code, uint32_t port)
{
    const struct relayed *how = relayed_as(code);

    if (code == IBV_EVENT_DEVICE_FATAL)
        return rd_discovery_note_failure(device);
    if (code == IBV_EVENT_GID_CHANGE)
        return rd_own_context_note_gid_change(device, port);
    if (code == IBV_EVENT_PORT_ACTIVE || code == IBV_EVENT_PORT_ERR)
        rd_own_context_note_state(device, port,
                                  code == IBV_EVENT_PORT_ERR ? IBV_PORT_DOWN : IBV_PORT_ACTIVE);
    rd_own_context_refresh(device);

    g_autoptr(GPtrArray) affected =
        how && how->subject == PORT ? rd_affected_objects(device, port) : NULL;

    if (!how)
        rd_log(LOG_NOTICE, "%s sent event %d, which is unknown.", device->name, code);
    else if (how->subject == PORT)
        rd_event_emit(&(struct rd_event){&how->type, device, port, .affected = affected},
                      "Port %u of %s %s.", port, device->name, how->phrase);
    else
        rd_event_emit(&(struct rd_event){.type = &how->type, .device = device}, "%s %s.",
                      device->name, how->phrase);
}

/*
 * Each context's copy of a port event marks where that event falls among its object events. The
 * daemon's own context has the others read up to their copies before it relays the event, and they
 * have it relay the event before they read on. That keeps the device's order across descriptors.
 */
static void catch_up_others(const struct rd_context *context)
{
    const struct rd_device *device = context->device;

    if (context != device->own_context)
        return rd_event_watch_catch_up(device->own_context->async_watch);
    for (GList *link = device->contexts.head; link && device->is_usable; link = link->next) {
        struct rd_context *other = link->data;

        if (other != context && other->async_watch)
            rd_event_watch_catch_up(other->async_watch);
    }
}

static enum rd_event_read read_one(struct rd_context *context, void *unused G_GNUC_UNUSED)
{
    struct rd_device *device = context->device;
    struct ibv_async_event event;

    if (ibv_get_async_event(context->verbs, &event) != 0) {
        if (errno == EAGAIN || errno == EINTR)
            return RD_READ_NOTHING;
        rd_discovery_note_failure(device);
        return RD_READ_BROKEN;
    }

    enum ibv_event_type code = event.event_type;
    const struct relayed *how = relayed_as(code);
    const struct rd_object *object = how ? object_of(&event, how->subject) : NULL;
    uint32_t port = event.element.port_num;

    ibv_ack_async_event(&event);
    if (how && how->subject >= CQ) {
        /* The library makes queues of its own too, which have no object. */
        if (object)
            relay_from_object(how, object);
        return RD_READ_ONE;
    }
    if (device->is_usable)
        catch_up_others(context);
    if (device->is_usable && (context == device->own_context || code == IBV_EVENT_DEVICE_FATAL))
        rd_async_relay(device, code, port);
    return RD_READ_MARK;
}

void rd_async_watch(struct rd_context *context)
{
    context->async_watch = rd_event_watch_new(context, context->verbs->async_fd, read_one, NULL);
}

void rd_async_unwatch(struct rd_context *context)
{
    g_clear_pointer(&context->async_watch, rd_event_watch_free);
}

static const struct rd_event_type *const events[] = {
    &rd_device_added_event, &rd_device_removed_event, &rd_device_renamed_event,
    &rd_device_hung_event,  &rd_device_fatal_event,   &rd_device_released_event,
    &rd_gid_change_event,   RELAYED(AS_TYPE) NULL,
};

RD_MODULE(events, .events = events);
