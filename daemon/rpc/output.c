/* SPDX-License-Identifier: MIT */
/* What a connection has yet to send. */
#include "daemon/rpc/output.h"

#include "protocol/jsonrpc.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define IDLE_BUFFER_SIZE 16384

struct attachment {
    size_t offset;
    size_t count;
    int fds[];
};

static void free_attachment(void *data)
{
    struct attachment *attachment = data;

    for (size_t i = 0; i < attachment->count; i++)
        close(attachment->fds[i]);
    g_free(attachment);
}

void rd_output_init(struct rd_output *output)
{
    *output = (struct rd_output){.text = g_string_new(NULL)};
}

void rd_output_clear(struct rd_output *output)
{
    g_queue_clear_full(&output->attachments, free_attachment);
    g_string_free(output->text, TRUE);
}

void rd_output_attach(struct rd_output *output, GArray *fds)
{
    if (fds->len == 0)
        return;

    struct attachment *attachment = g_malloc(sizeof(*attachment) + fds->len * sizeof(int));

    attachment->offset = output->text->len;
    attachment->count = fds->len;
    memcpy(attachment->fds, fds->data, fds->len * sizeof(int));
    g_array_set_size(fds, 0);
    g_queue_push_tail(&output->attachments, attachment);
}

static ssize_t send_with(int socket, char *text, size_t length, const struct attachment *attachment)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(RD_MAX_MESSAGE_FDS * sizeof(int))];
    struct msghdr message = {.msg_iov = &(struct iovec){text, length}, .msg_iovlen = 1};

    if (attachment) {
        size_t size = attachment->count * sizeof(int);
        struct cmsghdr *header = memset(control, 0, CMSG_SPACE(size));

        message.msg_control = control;
        message.msg_controllen = CMSG_SPACE(size);
        header->cmsg_level = SOL_SOCKET;
        header->cmsg_type = SCM_RIGHTS;
        header->cmsg_len = CMSG_LEN(size);
        memcpy(CMSG_DATA(header), attachment->fds, size);
    }
    return sendmsg(socket, &message, MSG_NOSIGNAL);
}

/* Sends up to the next attachment. False when the socket takes no more. */
static bool send_piece(struct rd_output *output, int socket)
{
    const struct attachment *first = g_queue_peek_head(&output->attachments);
    bool is_due = first && first->offset == output->sent;
    const struct attachment *next = g_queue_peek_nth(&output->attachments, is_due);
    size_t end = next ? next->offset : output->text->len;
    ssize_t sent = send_with(socket, output->text->str + output->sent, end - output->sent,
                             is_due ? first : NULL);

    if (sent < 0) {
        output->is_broken = errno != EAGAIN && errno != EINTR;
        return false;
    }
    if (is_due)
        free_attachment(g_queue_pop_head(&output->attachments));
    output->sent += sent;
    return true;
}

static void forget_sent(struct rd_output *output)
{
    if (output->sent == output->text->len && output->text->allocated_len > IDLE_BUFFER_SIZE) {
        g_string_free(output->text, TRUE);
        output->text = g_string_new(NULL);
    } else if (output->sent >= rd_output_pending(output)) {
        g_string_erase(output->text, 0, (gssize)output->sent);
    } else {
        return; /* moving the rest would cost more than it frees */
    }
    for (GList *link = output->attachments.head; link; link = link->next)
        ((struct attachment *)link->data)->offset -= output->sent;
    output->sent = 0;
}

void rd_output_flush(struct rd_output *output, int socket)
{
    while (!output->is_broken && rd_output_pending(output) && send_piece(output, socket))
        continue;
    if (output->is_broken) {
        /* A peer that is still there must not wait for replies that will never come. */
        shutdown(socket, SHUT_WR);
        g_queue_clear_full(&output->attachments, free_attachment);
        output->sent = output->text->len;
    }
    forget_sent(output);
}

size_t rd_output_pending(const struct rd_output *output)
{
    return output->text->len - output->sent;
}

bool rd_output_is_full(const struct rd_output *output, size_t limit)
{
    return rd_output_pending(output) >= limit || output->attachments.length > 0;
}
