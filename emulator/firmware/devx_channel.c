/* SPDX-License-Identifier: MIT */
/* DevX channels. Each is a socket that keeps records apart, since their lengths differ. */

#include "emulator/firmware/devx_channel.h"

#include <sys/eventfd.h>
#include <sys/socket.h>

enum {
    MAX_EVENTS_PER_CALL = 16,
    MAX_UNREAD_REPLY_BYTES = 1 << 20,
};

/* The object is held by number, which is not reused for a long time after it is destroyed. */
struct subscription {
    const struct object_type *type; /* NULL for an event of the device */
    uint32_t number;
    uint16_t event;
    uint64_t cookie;
    int eventfd; /* which takes the event instead of the channel, or -1 */
};

struct devx_channel {
    struct object object;
    int fd;
    ino_t client_inode;
    struct event *hangup, *writable;
    GQueue backlog; /* GBytes that did not fit in the socket */
    size_t backlog_bytes;
    bool omit_data;
    GArray *subscriptions;
};

static const struct {
    enum ibv_event_type verbs;
    enum prm_event firmware;
} queue_events[] = {
    {IBV_EVENT_CQ_ERR, PRM_EVENT_CQ_ERROR},
    {IBV_EVENT_QP_FATAL, PRM_EVENT_WQ_CATASTROPHIC},
    {IBV_EVENT_QP_REQ_ERR, PRM_EVENT_WQ_INVALID_REQUEST},
    {IBV_EVENT_QP_ACCESS_ERR, PRM_EVENT_WQ_ACCESS_ERROR},
    {IBV_EVENT_COMM_EST, PRM_EVENT_COMM_ESTABLISHED},
    {IBV_EVENT_SQ_DRAINED, PRM_EVENT_SQ_DRAINED},
    {IBV_EVENT_PATH_MIG, PRM_EVENT_PATH_MIGRATED},
    {IBV_EVENT_PATH_MIG_ERR, PRM_EVENT_PATH_MIGRATION_FAILED},
    {IBV_EVENT_QP_LAST_WQE_REACHED, PRM_EVENT_LAST_WQE_REACHED},
};

static void release_channel(struct object *object)
{
    struct devx_channel *channel = (struct devx_channel *)object;

    for (unsigned i = 0; i < channel->subscriptions->len; i++)
        close_fd(&g_array_index(channel->subscriptions, struct subscription, i).eventfd);
    g_array_unref(channel->subscriptions);
    g_queue_clear_full(&channel->backlog, (GDestroyNotify)g_bytes_unref);
    g_clear_pointer(&channel->hangup, event_free);
    g_clear_pointer(&channel->writable, event_free);
    close_fd(&channel->fd);
}

static void dump_event_channel(const struct object *object, json_object *to)
{
    const struct devx_channel *channel = (const struct devx_channel *)object;

    dump_bool(to, "omit_data", channel->omit_data);
    dump_number(to, "subscriptions", channel->subscriptions->len);
}

static const struct object_type reply_channel_type = {
    .name = "devx_cmd_comp",
    .size = sizeof(struct devx_channel),
    .uverbs_id = MLX5_IB_OBJECT_DEVX_ASYNC_CMD_FD,
    .release = release_channel,
};

static const struct object_type event_channel_type = {
    .name = "devx_event_channel",
    .size = sizeof(struct devx_channel),
    .uverbs_id = MLX5_IB_OBJECT_DEVX_ASYNC_EVENT_FD,
    .release = release_channel,
    .dump = dump_event_channel,
};

static void flush(struct devx_channel *channel)
{
    GBytes *record;

    while ((record = g_queue_peek_head(&channel->backlog))) {
        size_t size = g_bytes_get_size(record);

        if (send(channel->fd, g_bytes_get_data(record, NULL), size, MSG_DONTWAIT | MSG_NOSIGNAL) <
            0) {
            event_add(channel->writable, NULL);
            return;
        }
        channel->backlog_bytes -= size;
        g_bytes_unref(g_queue_pop_head(&channel->backlog));
    }
}

LOOP_CALLBACK(on_writable, channel)
{
    flush(channel);
}

/* Clients do not write, so the socket is readable only when the last of them has closed it. */
LOOP_CALLBACK(on_hangup, channel)
{
    object_destroy(channel);
}

void devx_channel_post(struct devx_channel *channel, uint64_t cookie, const void *data, size_t size)
{
    GByteArray *record = g_byte_array_new();

    g_byte_array_append(record, (uint8_t *)&cookie, sizeof(cookie));
    g_byte_array_append(record, data, size);
    channel->backlog_bytes += record->len;
    g_queue_push_tail(&channel->backlog, g_byte_array_free_to_bytes(record));
    flush(channel);
}

/* Both methods return the descriptor in their first attribute. */
static int open_channel(struct call *call, const struct object_type *type, bool omit_data)
{
    struct devx_channel *channel = call_create(call, type);
    struct stat status;
    int ends[2];

    channel->fd = -1;
    channel->omit_data = omit_data;
    channel->subscriptions = g_array_new(FALSE, FALSE, sizeof(struct subscription));
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    channel->fd = ends[0];
    if (fchmod(ends[1], WIRE_CHANNEL_MODE) < 0 || fstat(ends[1], &status) < 0) {
        close(ends[1]);
        return -EIO;
    }
    channel->client_inode = status.st_ino;
    channel->hangup = loop_watch(channel->fd, on_hangup, channel);
    channel->writable = event_new(loop, channel->fd, EV_WRITE, on_writable, channel);
    return call_return_fd(call, MLX5_IB_ATTR_DEVX_ASYNC_CMD_FD_ALLOC_HANDLE, ends[1]);
}

static int open_reply_channel(struct call *call)
{
    return open_channel(call, &reply_channel_type, false);
}

static int open_event_channel(struct call *call)
{
    uint64_t flags = call_number(call, MLX5_IB_ATTR_DEVX_ASYNC_EVENT_FD_ALLOC_FLAGS);

    if (flags & ~MLX5_IB_UAPI_DEVX_CR_EV_CH_FLAGS_OMIT_DATA)
        return -EINVAL;
    return open_channel(call, &event_channel_type, flags);
}

static int find_channel(struct call *call, uint16_t id, const struct object_type *type,
                        struct devx_channel **found)
{
    g_autoptr(GList) channels = objects_of_type(call->device, type);
    int fd = call_fd(call, (int)call_number(call, id));
    struct stat status;

    if (fd < 0)
        return fd;
    if (fstat(fd, &status) < 0 || !S_ISSOCK(status.st_mode))
        return -EBADF;
    for (GList *link = channels; link; link = link->next) {
        *found = link->data;
        if ((*found)->client_inode == status.st_ino && (*found)->object.context == call->context)
            return 0;
    }
    return -EBADF;
}

int devx_channel_for_reply(struct call *call, uint16_t id, struct devx_channel **channel)
{
    int error = find_channel(call, id, &reply_channel_type, channel);

    return !error && (*channel)->backlog_bytes > MAX_UNREAD_REPLY_BYTES ? -EAGAIN : error;
}

static bool is_supported(uint16_t event, bool of_object)
{
    if (!of_object)
        return event == PRM_EVENT_PORT_CHANGE;
    for (size_t i = 0; i < G_N_ELEMENTS(queue_events); i++)
        if (queue_events[i].firmware == event)
            return true;
    return event == PRM_EVENT_COMPLETION || event == PRM_EVENT_DCT_KEY_VIOLATION ||
           event == PRM_EVENT_DCT_DRAINED;
}

/* Fills in the object and the eventfd, which still belongs to the call. */
static int read_subscription(struct call *call, size_t count, struct subscription *wanted)
{
    const struct object *object =
        call_object(call, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_OBJ_HANDLE, NULL);

    if (call_has(call, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_OBJ_HANDLE)) {
        if (!object || object_uverbs_id(object) != MLX5_IB_OBJECT_DEVX_OBJ)
            return object ? -EINVAL : -ENOENT;
        wanted->type = object->type;
        wanted->number = object->number;
    }
    if (!call_has(call, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_NUM))
        return 0;
    if (count > 1 || call_has(call, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_COOKIE))
        return -EINVAL;
    wanted->eventfd =
        call_fd(call, (int)call_number(call, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_NUM));
    return MIN(wanted->eventfd, 0);
}

static int subscribe(struct call *call)
{
    struct subscription wanted = {
        .cookie = call_number(call, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_COOKIE), .eventfd = -1};
    uint16_t events[MAX_EVENTS_PER_CALL];
    size_t bytes = call_length(call, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_TYPE_NUM_LIST);
    size_t count = bytes / sizeof(*events);
    struct devx_channel *channel;
    int error;

    if (!call->context->devx || !count || bytes > sizeof(events) || bytes % sizeof(*events))
        return -EINVAL;
    CALL_READ(call, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_TYPE_NUM_LIST, events);
    error = find_channel(call, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_HANDLE, &event_channel_type,
                         &channel);
    if (!error)
        error = read_subscription(call, count, &wanted);
    for (size_t i = 0; !error && i < count; i++)
        error = is_supported(events[i], wanted.type) ? 0 : -EINVAL;
    if (error)
        return error;
    if (wanted.eventfd >= 0 && (wanted.eventfd = fcntl(wanted.eventfd, F_DUPFD_CLOEXEC, 0)) < 0)
        return -errno;
    for (size_t i = 0; i < count; i++) {
        wanted.event = events[i];
        g_array_append_val(channel->subscriptions, wanted);
    }
    return 0;
}

static void deliver(const struct device *device, const struct object_type *type, uint32_t number,
                    const uint8_t *eqe)
{
    g_autoptr(GList) channels = objects_of_type(device, &event_channel_type);

    if (device->vfio)
        device->vfio->post_event(device, eqe);
    for (GList *link = channels; link; link = link->next) {
        struct devx_channel *channel = link->data;

        for (unsigned i = 0; i < channel->subscriptions->len; i++) {
            const struct subscription *wanted =
                &g_array_index(channel->subscriptions, struct subscription, i);

            if (wanted->type != type || wanted->number != number ||
                wanted->event != prm_get(eqe, PRM_EQE_TYPE))
                continue;
            if (wanted->eventfd >= 0)
                eventfd_write(wanted->eventfd, 1);
            else
                devx_channel_post(channel, wanted->cookie, eqe,
                                  channel->omit_data ? 0 : PRM_EQE_BYTES);
        }
    }
}

void devx_raise(const struct object *object, enum prm_event event)
{
    uint8_t eqe[PRM_EQE_BYTES] = {0};

    prm_set(eqe, PRM_EQE_TYPE, event);
    prm_set(eqe, event == PRM_EVENT_CQ_ERROR ? PRM_EQE_CQ_ERROR_CQN : PRM_EQE_NUMBER,
            object->number);
    deliver(object->device, object->type, object->number, eqe);
}

static void forward_async(void *object, enum ibv_event_type type)
{
    for (size_t i = 0; i < G_N_ELEMENTS(queue_events); i++)
        if (queue_events[i].verbs == type)
            devx_raise(object, queue_events[i].firmware);
}

void devx_forward_events(struct object *object)
{
    object->async = (struct event_source){.forward = forward_async, .owner = object};
}

static void raise_port_event(const struct device *device, enum ibv_event_type type)
{
    static const uint8_t subtypes[] = {
        [IBV_EVENT_PORT_ERR] = PRM_PORT_DOWN,
        [IBV_EVENT_PORT_ACTIVE] = PRM_PORT_ACTIVE,
        [IBV_EVENT_LID_CHANGE] = PRM_PORT_LID,
        [IBV_EVENT_PKEY_CHANGE] = PRM_PORT_PKEY,
        [IBV_EVENT_CLIENT_REREGISTER] = PRM_PORT_CLIENT_REREGISTER,
    };
    uint8_t eqe[PRM_EQE_BYTES] = {0};

    if (type >= G_N_ELEMENTS(subtypes) || !subtypes[type])
        return;
    prm_set(eqe, PRM_EQE_TYPE, PRM_EVENT_PORT_CHANGE);
    prm_set(eqe, PRM_EQE_SUBTYPE, subtypes[type]);
    prm_set(eqe, PRM_EQE_PORT, PORT_NUMBER);
    deliver(device, NULL, 0, eqe);
}

static const struct method methods[] = {
    {"create_cmd_comp", MLX5_IB_OBJECT_DEVX_ASYNC_CMD_FD, MLX5_IB_METHOD_DEVX_ASYNC_CMD_FD_ALLOC,
     .run = open_reply_channel, .needs = ATTR_DEVX},
    {"create_event_channel", MLX5_IB_OBJECT_DEVX_ASYNC_EVENT_FD,
     MLX5_IB_METHOD_DEVX_ASYNC_EVENT_FD_ALLOC, .run = open_event_channel, .needs = ATTR_DEVX},
    {"subscribe_event", MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_SUBSCRIBE_EVENT, .run = subscribe,
     .needs = ATTR_DEVX},
    {0},
};

RD_MODULE(devx_channel, .methods = methods, .on_device_event = raise_port_event);
