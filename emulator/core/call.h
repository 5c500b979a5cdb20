/* SPDX-License-Identifier: MIT */
/* One ioctl on a device node, as its handler sees it. */
#pragma once

#include "emulator/core/context.h"
#include "emulator/core/fault.h"
#include "emulator/wire.h"

#include <linux/capability.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/mlx5-abi.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/mlx5_user_ioctl_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>

enum {
    MAX_ATTRS = 64,
    MAX_QUESTIONS = 4,
    /* In a method's `.object`: its `.id` is a write command that came by INVOKE_WRITE. */
    WRITE_COMMAND = 0xffff,
};

#define EXTENDED(command) (IB_USER_VERBS_CMD_FLAG_EXTENDED | (command))

struct call;

struct method {
    const char *name; /* for `inject` and the dump */
    uint16_t object;
    uint32_t id;
    /*
     * Returns 0 or a negative errno; then an object that it made by call_create() is destroyed.
     * It may run more than once: see call_fd().
     */
    int (*run)(struct call *call);
    enum attribute needs;
    /* For a method that carries many commands: the name of this one, or NULL. */
    const char *(*identify)(struct call *call);
    /* Reports an injected firmware status. By default it becomes an errno. */
    int (*report_status)(struct call *call, uint8_t status, uint32_t syndrome);
};

/* A device node other than uverbs: one method serves all its requests but mmap. */
struct node_type {
    struct method method;
    void (*closed)(struct context *context); /* after its objects have been destroyed */
};

/* Something that the handler has asked of the calling process, and the answer to it. */
struct question {
    struct wire_reply asked;
    struct wire_answer answer;
    int fd;
};

struct call {
    struct context *context;
    struct device *device;
    struct process *process;
    const struct method *method;
    const char *name;
    struct wire_request request;

    /* The rest is private to core/. */
    int sock;
    struct event *watch, *timer;
    bool stalled;
    struct ib_uverbs_attr attrs[MAX_ATTRS];
    unsigned attr_count;
    bool bad_address;
    struct object *created;
    struct question questions[MAX_QUESTIONS];
    unsigned asked, answered;
    struct wire_reply done;
    int new_fd;
};

/* Whether calls need the capabilities and the memlock limit that the kernel asks for. */
extern bool enforce_capabilities;

/* call.c. call_start() takes both descriptors, and call_finish() frees the call. */
void call_start(struct context *context, const struct wire_request *request, int sock, int memory);
void call_resume(struct call *call);
void call_finish(struct call *call, int error);
bool call_is_capable(const struct call *call, unsigned capability);
/* The id of the calling thread. */
pid_t call_thread(const struct call *call);

/*
 * These two need an answer from the caller, for which the device never waits. The first time they
 * return -EINPROGRESS. The handler passes that on, having changed nothing but by call_create(), and
 * runs again when the answer is in. The descriptors belong to the call.
 */
int call_fd(struct call *call, int number);
int call_describe_range(struct call *call, uint64_t address, uint64_t length,
                        const struct question **range);

/* arguments.c. An attribute that is absent reads as zeroes, and writing it does nothing. */
bool call_has(struct call *call, uint16_t id);
size_t call_length(struct call *call, uint16_t id);
/* An integer of any size, a handle or a descriptor's number. */
uint64_t call_number(struct call *call, uint16_t id);
void call_read(struct call *call, uint16_t id, void *data, size_t size);
/* The whole of an input, followed by @padding zeroes, to be freed. */
void *call_read_all(struct call *call, uint16_t id, size_t padding);
/* Cuts @data to the caller's buffer, or fills that up with zeroes. */
void call_write(struct call *call, uint16_t id, const void *data, size_t size);
void call_write_u16(struct call *call, uint16_t id, uint16_t value);
void call_write_u32(struct call *call, uint16_t id, uint32_t value);
void call_write_u64(struct call *call, uint16_t id, uint64_t value);
/* How much of a reply of @size bytes the caller takes: its response_length. */
uint32_t call_reply_length(struct call *call, uint16_t id, size_t size);

#define CALL_READ(call, id, value) call_read(call, id, &(value), sizeof(value))
#define CALL_WRITE(call, id, value) call_write(call, id, &(value), sizeof(value))

/* The object whose handle is in an attribute; NULL if there is none of that type. */
void *call_object(struct call *call, uint16_t id, const struct object_type *type);
/* A new object, or NULL when the device holds no more. */
void *call_create(struct call *call, const struct object_type *type);
/* The same, for an ioctl method: the handle goes back in attribute @id. */
void *call_create_at(struct call *call, uint16_t id, const struct object_type *type);
/* Destroys @object if the call fails, as if call_create() had made it. */
void call_adopt(struct call *call, struct object *object);
void call_return_handle(struct call *call, uint16_t id, const struct object *object);
/* Gives the caller @fd. Its number goes in the attribute itself, or in the output it points to. */
int call_return_fd(struct call *call, uint16_t id, int fd);
/* Connects @source to the channel whose descriptor is in an attribute. May ask: see call_fd(). */
int call_open_events(struct call *call, uint16_t id, enum channel_kind kind, uint64_t user_handle,
                     struct event_source *source);

/* The object that a destroy method names, or NULL. */
struct object *call_object_to_destroy(struct call *call);
/* The handler of every plain destroy method. */
int call_destroy(struct call *call);
