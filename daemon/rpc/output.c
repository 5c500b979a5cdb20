/* SPDX-License-Identifier: MIT */
/* What a connection has yet to send. */
#include "daemon/rpc/output.h"

#include "daemon/base/settings.h"
#include "daemon/core/kind.h"
#include "protocol/jsonrpc.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Without a limit, one sendmsg() would keep the loop for as long as the peer keeps reading. */
#define MAX_SEND_BYTES (256 * RD_KIB)

/* Beyond this, unread text is freed off the loop. */
#define MAX_FREED_ON_LOOP (4 * RD_MIB)

/* Descriptors to send with the byte at `position` in the stream. */
struct outgoing_fds {
    uint64_t position;
    size_t count;
    int fds[];
};

static void free_outgoing(void *data)
{
    struct outgoing_fds *outgoing = data;

    for (size_t i = 0; i < outgoing->count; i++)
        close(outgoing->fds[i]);
    g_free(outgoing);
}

void rd_output_init(struct rd_output *output, const struct rd_session *session)
{
    *output = (struct rd_output){.charge = rd_charge_for(session->user, RD_REPLY_BYTES),
                                 .role = session->role};
}

struct free_job {
    struct rd_job job;
    struct rd_text text;
    struct rd_charge charge;
};

static void free_text(struct rd_job *job)
{
    rd_text_clear(&RD_CONTAINER(job, struct free_job, job)->text);
}

static void on_text_freed(struct rd_job *job)
{
    g_autofree struct free_job *freeing = RD_CONTAINER(job, struct free_job, job);

    rd_charge_release(&freeing->charge);
}

void rd_output_clear(struct rd_output *output)
{
    struct free_job *freeing = g_new(struct free_job, 1);

    *freeing =
        (struct free_job){{.run = free_text, .done = on_text_freed, .user = output->charge.user},
                          output->text,
                          output->charge};
    output->text = (struct rd_text){0};
    output->sent = output->charge.amount = 0;
    g_queue_clear_full(&output->outgoing_fds, free_outgoing);
    rd_job_compute(&freeing->job, rd_text_length(&freeing->text) > MAX_FREED_ON_LOOP);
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

    struct outgoing_fds *outgoing = g_malloc(sizeof(*outgoing) + fds->len * sizeof(int));

    outgoing->position = output->position + rd_text_length(&output->text);
    outgoing->count = fds->len;
    memcpy(outgoing->fds, fds->data, fds->len * sizeof(int));
    g_array_set_size(fds, 0);
    g_queue_push_tail(&output->outgoing_fds, outgoing);
}

static ssize_t send_with(int socket, const char *text, size_t length,
                         const struct outgoing_fds *outgoing)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(RD_MAX_MESSAGE_FDS * sizeof(int))];
    struct msghdr message = {.msg_iov = &(struct iovec){(char *)text, length}, .msg_iovlen = 1};

    if (outgoing) {
        size_t size = outgoing->count * sizeof(int);
        struct cmsghdr *header = memset(control, 0, CMSG_SPACE(size));

        message.msg_control = control;
        message.msg_controllen = CMSG_SPACE(size);
        header->cmsg_level = SOL_SOCKET;
        header->cmsg_type = SCM_RIGHTS;
        header->cmsg_len = CMSG_LEN(size);
        memcpy(CMSG_DATA(header), outgoing->fds, size);
    }
    return sendmsg(socket, &message, MSG_NOSIGNAL);
}

/* Sends up to the next descriptors or the block's end. False if the socket takes no more. */
static bool send_block(struct rd_output *output, int socket)
{
    const struct outgoing_fds *first = g_queue_peek_head(&output->outgoing_fds);
    bool is_due = first && first->position == output->position + output->sent;
    const struct outgoing_fds *next = g_queue_peek_nth(&output->outgoing_fds, is_due);
    size_t length;
    const char *block = rd_text_first(&output->text, &length);
    size_t end = next ? MIN(length, next->position - output->position) : length;
    ssize_t sent = send_with(socket, block + output->sent, MIN(end - output->sent, MAX_SEND_BYTES),
                             is_due ? first : NULL);

    if (sent < 0) {
        output->is_blocked = errno == EAGAIN || errno == EINTR;
        output->is_broken = !output->is_blocked;
        return false;
    }
    if (is_due)
        free_outgoing(g_queue_pop_head(&output->outgoing_fds));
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
    while (!output->is_broken && rd_output_pending(output) && send_block(output, socket) &&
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
    if (rd_output_pending(output) >= limit || output->outgoing_fds.length > 0)
        return true;
    return output->charge.amount > 0 && rd_charge_check(&output->charge, output->role, 1, NULL) < 0;
}
