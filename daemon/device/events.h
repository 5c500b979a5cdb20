/* SPDX-License-Identifier: MIT */
/* The event types of devices, and reading the verbs' asynchronous events. */
#pragma once

#include "daemon/core/event.h"
#include "daemon/device/attributes.h"

extern const struct rd_event_type rd_device_added_event, rd_device_removed_event,
    rd_device_renamed_event, rd_device_hung_event, rd_device_fatal_event, rd_device_released_event,
    rd_gid_change_event;

#define RD_RENAMING(X) X(STRING, old_name, "What it was called")
RD_RESULT(rd_renaming, RD_RENAMING);

#define RD_GID_MOVE(X) \
    X(GID, gid, "The GID that came, went or moved", .optional = true) \
    X(ENUM(rd_gid_types), gid_type, "Its type", .optional = true) \
    X(U32, old_index, "Where it last stood; null if it is new", .nullable = true) \
    X(U32, new_index, "Where it stands now; null if it has gone", .nullable = true)
RD_RESULT(rd_gid_move, RD_GID_MOVE);

/* Starts and stops relaying the events of an open context of a kernel driver. */
void rd_async_watch(struct rd_context *context);
void rd_async_unwatch(struct rd_context *context);

/* Acts on an event of a usable device or its port, and relays it. */
void rd_async_relay(struct rd_device *device, enum ibv_event_type code, uint32_t port);

/* For an on_event hook: the queue that the event is about if it relays `code`, or else NULL. */
struct rd_object *rd_async_subject(const struct rd_event *event, enum ibv_event_type code);
