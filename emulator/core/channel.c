/* SPDX-License-Identifier: MIT */
/* Event descriptors. Each is a pipe of fixed-size records, so poll and read need no help. */

#include "emulator/core/channel.h"

#include "emulator/core/context.h"
#include "emulator/wire.h"

#include <rdma/ib_user_verbs.h>
#include <sys/ioctl.h>

struct channel {
    unsigned references; /* one while it is open, and one for each source */
    enum channel_kind kind;
    struct context *context; /* NULL once that is gone */
    int fd;                  /* the writing end; -1 once closed */
    ino_t inode;
    struct event *hangup, *writable;
    GByteArray *backlog; /* what did not fit in the pipe */
};

static GQueue open_channels;

/* Both kinds of record begin with the user handle. */
static size_t record_size(const struct channel *channel)
{
    return channel->kind == CHANNEL_ASYNC ? sizeof(struct ib_uverbs_async_event_desc)
                                          : sizeof(struct ib_uverbs_comp_event_desc);
}

static void channel_unref(struct channel *channel)
{
    if (--channel->references)
        return;
    g_byte_array_unref(channel->backlog);
    g_free(channel);
}

static void channel_close(struct channel *channel)
{
    if (channel->context)
        g_queue_remove(&channel->context->channels, channel);
    g_queue_remove(&open_channels, channel);
    event_free(channel->hangup);
    event_free(channel->writable);
    close_fd(&channel->fd);
    channel_unref(channel);
}

/* Writes of up to PIPE_BUF bytes are whole or nothing, so no record is ever split. */
static void flush(struct channel *channel)
{
    GByteArray *backlog = channel->backlog;
    size_t done = 0;

    while (done < backlog->len) {
        ssize_t written =
            write(channel->fd, backlog->data + done, MIN(backlog->len - done, PIPE_BUF));

        if (written < 0) {
            event_add(channel->writable, NULL);
            break;
        }
        done += written;
    }
    g_byte_array_remove_range(backlog, 0, done);
}

LOOP_CALLBACK(on_writable, channel)
{
    flush(channel);
}

/* The writing end of a pipe is "readable" only when its last reader has gone. */
LOOP_CALLBACK(on_hangup, channel)
{
    channel_close(channel);
}

int channel_open(struct context *context, enum channel_kind kind)
{
    struct channel *channel;
    struct stat status;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    if (fcntl(ends[1], F_SETFL, O_NONBLOCK) < 0 || fchmod(ends[1], WIRE_CHANNEL_MODE) < 0 ||
        fstat(ends[1], &status) < 0) {
        close(ends[0]);
        close(ends[1]);
        return -EIO;
    }
    channel = g_new(struct channel, 1);
    *channel = (struct channel){
        .references = 1,
        .kind = kind,
        .context = context,
        .fd = ends[1],
        .inode = status.st_ino,
        .hangup = loop_watch(ends[1], on_hangup, channel),
        .writable = event_new(loop, ends[1], EV_WRITE, on_writable, channel),
        .backlog = g_byte_array_new(),
    };
    g_queue_push_tail(&context->channels, channel);
    g_queue_push_tail(&open_channels, channel);
    return ends[0];
}

struct channel *channel_find(struct context *context, int fd, enum channel_kind kind)
{
    struct stat status;

    if (fstat(fd, &status) < 0 || !S_ISFIFO(status.st_mode))
        return NULL;
    QUEUE_FOREACH (struct channel, channel, &context->channels)
        if (channel->inode == status.st_ino && channel->kind == kind)
            return channel;
    return NULL;
}

struct channel *channel_default(struct context *context)
{
    QUEUE_FOREACH (struct channel, channel, &context->channels)
        if (channel->kind == CHANNEL_ASYNC)
            return channel;
    return NULL;
}

static void post(struct channel *channel, enum ibv_event_type type, uint64_t element)
{
    struct ib_uverbs_async_event_desc record = {.element = element, .event_type = type};

    if (channel->fd < 0)
        return;
    g_byte_array_append(channel->backlog, (uint8_t *)&record, record_size(channel));
    /* Writing waits for the end of this loop iteration, so that a burst arrives as one. */
    event_active(channel->writable, EV_WRITE, 0);
}

void channel_broadcast(struct context *context, enum ibv_event_type type, uint64_t element)
{
    QUEUE_FOREACH (struct channel, channel, &context->channels)
        if (channel->kind == CHANNEL_ASYNC)
            post(channel, type, element);
}

/* As in the kernel, completion channels fail from now on, and asynchronous ones get no events. */
void channel_detach_all(struct context *context)
{
    struct channel *channel;

    while ((channel = g_queue_pop_head(&context->channels))) {
        channel->context = NULL;
        if (channel->kind == CHANNEL_COMPLETION)
            channel_close(channel);
    }
}

void channel_close_all(void)
{
    QUEUE_FOREACH (struct channel, channel, &open_channels) {
        flush(channel);
        channel_close(channel);
    }
}

void channel_dump_all(struct context *context, json_object *objects)
{
    QUEUE_FOREACH (struct channel, channel, &context->channels) {
        json_object *item;

        if (channel->kind != CHANNEL_COMPLETION)
            continue;
        item = context_dump_object(context, "comp_channel", objects);
        dump_number(item, "users", channel->references - 1);
    }
}

void event_source_open(struct event_source *source, struct channel *channel, uint64_t user_handle)
{
    *source = (struct event_source){.channel = channel, .user_handle = user_handle};
    if (channel)
        channel->references++;
}

void event_source_raise(struct event_source *source, enum ibv_event_type type)
{
    if (source->forward)
        source->forward(source->owner, type);
    if (!source->channel)
        return;
    post(source->channel, type, source->user_handle);
    source->sent++;
}

/* Moves what the client has not read yet back to the head of the backlog. */
static void take_back_unread(struct channel *channel)
{
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", channel->fd);
    g_autofree uint8_t *unread = NULL;
    ssize_t length;
    int size, reader;

    if (ioctl(channel->fd, FIONREAD, &size) < 0 || !size)
        return;
    /* A reading end that stayed open would hide the client's close. */
    reader = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (reader < 0)
        return;
    unread = g_malloc(size);
    length = read(reader, unread, size);
    close(reader);
    if (length > 0)
        g_byte_array_prepend(channel->backlog, unread, length);
}

static uint32_t withdraw(struct channel *channel, uint64_t user_handle)
{
    GByteArray *backlog = channel->backlog;
    size_t size = record_size(channel), kept = 0;
    uint32_t withdrawn = 0;

    take_back_unread(channel);
    for (size_t at = 0; at + size <= backlog->len; at += size) {
        if (memcmp(backlog->data + at, &user_handle, sizeof(user_handle)) == 0) {
            withdrawn++;
        } else {
            memmove(backlog->data + kept, backlog->data + at, size);
            kept += size;
        }
    }
    g_byte_array_set_size(backlog, kept);
    flush(channel);
    return withdrawn;
}

uint32_t event_source_close(struct event_source *source)
{
    struct channel *channel = g_steal_pointer(&source->channel);
    uint32_t read = source->sent;

    if (!channel)
        return 0;
    if (source->sent && channel->fd >= 0)
        read -= withdraw(channel, source->user_handle);
    channel_unref(channel);
    return read;
}
