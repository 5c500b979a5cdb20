/* SPDX-License-Identifier: MIT */
/* Reads and writes the attributes of an ioctl. */

#include "emulator/core/call.h"

static struct ib_uverbs_attr *find(struct call *call, uint16_t id)
{
    for (unsigned i = 0; i < call->attr_count; i++)
        if (call->attrs[i].attr_id == id)
            return &call->attrs[i];
    return NULL;
}

bool call_has(struct call *call, uint16_t id)
{
    return find(call, id);
}

size_t call_length(struct call *call, uint16_t id)
{
    const struct ib_uverbs_attr *attr = find(call, id);

    return attr ? attr->len : 0;
}

uint64_t call_number(struct call *call, uint16_t id)
{
    const struct ib_uverbs_attr *attr = find(call, id);
    const void *inline_data = attr ? &attr->data : NULL;

    if (!attr)
        return 0;
    switch (attr->len) {
    case sizeof(uint8_t):
        return *(const uint8_t *)inline_data;
    case sizeof(uint16_t):
        return *(const uint16_t *)inline_data;
    case sizeof(uint32_t):
        return *(const uint32_t *)inline_data;
    default:
        return attr->data;
    }
}

void call_read(struct call *call, uint16_t id, void *data, size_t size)
{
    const struct ib_uverbs_attr *attr = find(call, id);

    memset(data, 0, size);
    if (!attr)
        return;
    if (attr->len <= sizeof(attr->data))
        memcpy(data, &attr->data, MIN(size, attr->len));
    else if (!process_read(call->process, attr->data, data, MIN(size, attr->len)))
        call->bad_address = true;
}

void *call_read_all(struct call *call, uint16_t id, size_t padding)
{
    size_t size = call_length(call, id) + MAX(padding, 1);
    void *data = g_malloc(size);

    call_read(call, id, data, size);
    return data;
}

void call_write(struct call *call, uint16_t id, const void *data, size_t size)
{
    struct ib_uverbs_attr *attr = find(call, id);
    g_autofree void *padded = NULL;

    if (!attr || !attr->len)
        return;
    padded = g_malloc0(attr->len);
    if (size)
        memcpy(padded, data, MIN(size, attr->len));
    if (!process_write(call->process, attr->data, padded, attr->len))
        call->bad_address = true;
    attr->flags |= UVERBS_ATTR_F_VALID_OUTPUT;
}

void call_write_u16(struct call *call, uint16_t id, uint16_t value)
{
    CALL_WRITE(call, id, value);
}

void call_write_u32(struct call *call, uint16_t id, uint32_t value)
{
    CALL_WRITE(call, id, value);
}

void call_write_u64(struct call *call, uint16_t id, uint64_t value)
{
    CALL_WRITE(call, id, value);
}

uint32_t call_reply_length(struct call *call, uint16_t id, size_t size)
{
    return MIN(size, call_length(call, id));
}

void *call_object(struct call *call, uint16_t id, const struct object_type *type)
{
    return call_has(call, id) ? object_by_handle(call->context, call_number(call, id), type) : NULL;
}

void *call_create(struct call *call, const struct object_type *type)
{
    call->created = object_new(call->context, type, call->process, 1);
    if (call->created)
        call->created->thread = call_thread(call);
    return call->created;
}

void call_adopt(struct call *call, struct object *object)
{
    call->created = object;
}

void call_return_handle(struct call *call, uint16_t id, const struct object *object)
{
    struct ib_uverbs_attr *attr = find(call, id);

    if (attr)
        attr->data = object->handle;
}

void *call_create_at(struct call *call, uint16_t id, const struct object_type *type)
{
    if (call_create(call, type))
        call_return_handle(call, id, call->created);
    return call->created;
}

int call_return_fd(struct call *call, uint16_t id, int fd)
{
    const struct ib_uverbs_attr *attr = find(call, id);

    if (fd < 0)
        return fd;
    call->new_fd = fd;
    if (!attr || (attr->len && attr->len < sizeof(int)))
        return -EINVAL;
    if (attr->len) {
        call_write(call, id, NULL, 0);
        call->done.address = attr->data;
        call->done.length = sizeof(int);
    } else {
        call->done.address = call->request.address + sizeof(struct ib_uverbs_ioctl_hdr) +
                             ((const char *)&attr->data - (const char *)call->attrs);
        call->done.length = sizeof(attr->data);
    }
    return 0;
}

int call_open_events(struct call *call, uint16_t id, enum channel_kind kind, uint64_t user_handle,
                     struct event_source *source)
{
    struct channel *channel = kind == CHANNEL_ASYNC ? channel_default(call->context) : NULL;

    if (call_has(call, id)) {
        int fd = call_fd(call, (int)call_number(call, id));

        if (fd < 0)
            return fd;
        channel = channel_find(call->context, fd, kind);
        if (!channel)
            return -EBADF;
    }
    event_source_open(source, channel, user_handle);
    return 0;
}

/* The handle is the first attribute of the method's namespace, and the reply the second. */
static uint16_t handle_attr(const struct call *call)
{
    return call->method->id & UVERBS_ID_NS_MASK;
}

struct object *call_object_to_destroy(struct call *call)
{
    struct object *object = call_object(call, handle_attr(call), NULL);

    return object && object_uverbs_id(object) == call->method->object ? object : NULL;
}

int call_destroy(struct call *call)
{
    struct object *object = call_object_to_destroy(call);

    if (!object)
        return call_object(call, handle_attr(call), NULL) ? -EINVAL : -ENOENT;
    if (object_is_busy(object))
        return -EBUSY;
    /* The library waits until it has as many acknowledgements as it is told here. */
    call_write_u32(call, handle_attr(call) + 1, event_source_close(&object->async));
    object_destroy(object);
    return 0;
}
