/* SPDX-License-Identifier: MIT */
/* The descriptors from which DevX clients read events and the replies to asynchronous queries. */
#pragma once

#include "common/prm/event.h"
#include "emulator/core/module.h"

struct devx_channel;

/* The command-completion channel whose descriptor is in an attribute. May ask: see call_fd(). */
int devx_channel_for_reply(struct call *call, uint16_t id, struct devx_channel **channel);

/* One record: @cookie, and then @size bytes. */
void devx_channel_post(struct devx_channel *channel, uint64_t cookie, const void *data,
                       size_t size);

/* Sends the asynchronous events of @object to its DevX subscribers. */
void devx_forward_events(struct object *object);
void devx_raise(const struct object *object, enum prm_event event);
