/* SPDX-License-Identifier: MIT */
/* Descriptors from which clients read events: asynchronous ones and completions. */
#pragma once

#include "emulator/core/device.h"

struct context;
struct channel;

enum channel_kind {
    CHANNEL_ASYNC,
    CHANNEL_COMPLETION,
};

/* Connects an object to the channel that gets its events. */
struct event_source {
    struct channel *channel; /* a reference, or NULL */
    uint64_t user_handle;
    uint32_t sent;
    /* Takes the events of a DevX object, which has no such channel. */
    void (*forward)(void *owner, enum ibv_event_type type);
    void *owner;
};

/* Returns the client's descriptor, or a negative errno. The channel lasts until that is closed. */
int channel_open(struct context *context, enum channel_kind kind);
/* The channel of @context that the client's descriptor @fd is open on, or NULL. */
struct channel *channel_find(struct context *context, int fd, enum channel_kind kind);
/* The oldest asynchronous channel of @context, or NULL. */
struct channel *channel_default(struct context *context);
void channel_broadcast(struct context *context, enum ibv_event_type type, uint64_t element);
/* Detaches the channels of a context that is closed or disassociated. */
void channel_detach_all(struct context *context);
void channel_close_all(void);
void channel_dump_all(struct context *context, json_object *objects);

void event_source_open(struct event_source *source, struct channel *channel, uint64_t user_handle);
/* A completion channel ignores @type. */
void event_source_raise(struct event_source *source, enum ibv_event_type type);
/* Takes back the events that were not read, and returns how many were. */
uint32_t event_source_close(struct event_source *source);
