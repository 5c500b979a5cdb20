/* SPDX-License-Identifier: MIT */
/* What a connection has yet to send. */
#include "daemon/rpc/output.h"

#include "daemon/base/settings.h"
#include "daemon/core/kind.h"
#include "protocol/jsonrpc.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* One send lasts for as long as the peer reads fast enough. */
#define MAX_SEND_BYTES (256 * RD_KIB)

/* Beyond this, unread text is freed off the loop. */
#define MAX_FREED_ON_LOOP (4 * RD_MIB)

struct attachment {
    uint64_t position;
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

void rd_output_init(struct rd_output *output, const struct rd_session *session)
{
    *output = (struct rd_output){.charge = rd_charge_for(session->user, RD_REPLY_BYTES),
                                 .role = session->role};
}

struct disposal {
    struct rd_job job;
    struct rd_text text;
    struct rd_charge charge;
};

static void free_text(struct rd_job *job)
{
    rd_text_clear(&RD_CONTAINER(job, struct disposal, job)->text);
}

static void on_text_freed(struct rd_job *job)
{
    g_autofree struct disposal *disposal = RD_CONTAINER(job, struct disposal, job);

    rd_charge_release(&disposal->charge);
}

void rd_output_clear(struct rd_output *output)
{
    struct disposal *disposal = g_new(struct disposal, 1);

    *disposal =
        (struct disposal){{.run = free_text, .done = on_text_freed, .user = output->charge.user},
                          output->text,
                          output->charge};
    output->text = (struct rd_text){0};
    output->sent = output->charge.amount = 0;
    g_queue_clear_full(&output->attachments, free_attachment);
    rd_job_compute(&disposal->job, rd_text_length(&disposal->text) > MAX_FREED_ON_LOOP);
}

void rd_output_charge(struct rd_output *output)
{
    size_t length = rd_text_length(&output->text);

    rd_charge_force(&output->charge, length > RD_FREE_REPLY_BYTES ? length : 0);
}

void rd_output_attach(struct rd_output *output, GArray *fds)
{
    if (fds->len == 0)
        return;

    struct attachment *attachment = g_malloc(sizeof(*attachment) + fds->len * sizeof(int));

    attachment->position = output->position + rd_text_length(&output->text);
    attachment->count = fds->len;
    memcpy(attachment->fds, fds->data, fds->len * sizeof(int));
    g_array_set_size(fds, 0);
    g_queue_push_tail(&output->attachments, attachment);
}

static ssize_t send_with(int socket, const char *text, size_t length,
                         const struct attachment *attachment)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(RD_MAX_MESSAGE_FDS * sizeof(int))];
    struct msghdr message = {.msg_iov = &(struct iovec){(char *)text, length}, .msg_iovlen = 1};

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

/* Sends up to the next attachment or the piece's end. False when the socket takes no more. */
static bool send_piece(struct rd_output *output, int socket)
{
    const struct attachment *first = g_queue_peek_head(&output->attachments);
    bool is_due = first && first->position == output->position + output->sent;
    const struct attachment *next = g_queue_peek_nth(&output->attachments, is_due);
    size_t length;
    const char *piece = rd_text_first(&output->text, &length);
    size_t end = next ? MIN(length, next->position - output->position) : length;
    ssize_t sent = send_with(socket, piece + output->sent, MIN(end - output->sent, MAX_SEND_BYTES),
                             is_due ? first : NULL);

    if (sent < 0) {
        output->is_blocked = errno == EAGAIN || errno == EINTR;
        output->is_broken = !output->is_blocked;
        return false;
    }
    if (is_due)
        free_attachment(g_queue_pop_head(&output->attachments));
    output->sent += sent;
    if (output->sent == length) {
        rd_text_drop_first(&output->text);
        output->position += length;
        output->sent = 0;
    }
    return true;
}

void rd_output_flush(struct rd_output *output, int socket)
{
    output->is_blocked = false;
    while (!output->is_broken && rd_output_pending(output) && send_piece(output, socket) &&
           rd_output_pending(output) && !rd_slice_is_over())
        continue;
    if (output->is_broken) {
        /* A peer that is still there must not wait for replies that will never come. */
        shutdown(socket, SHUT_WR);
        rd_output_clear(output);
    }
    rd_output_charge(output);
}

size_t rd_output_pending(const struct rd_output *output)
{
    return rd_text_length(&output->text) - output->sent;
}

bool rd_output_is_full(const struct rd_output *output, size_t limit)
{
    if (rd_output_pending(output) >= limit || output->attachments.length > 0)
        return true;
    return output->charge.amount > 0 && rd_charge_check(&output->charge, output->role, 1, NULL) < 0;
}
