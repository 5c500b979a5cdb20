/* SPDX-License-Identifier: MIT */
/* What a connection receives. */
#include "daemon/rpc/input.h"

#include "daemon/base/settings.h"
#include "protocol/format.h"
#include "protocol/jsonrpc.h"

#include <string.h>
#include <sys/socket.h>

#define READ_SIZE (64 * RD_KIB)

/* A request may hold a secret. Copying and wiping more than this would hold up the loop. */
#define MAX_WIPED (2 * RD_MIB)

/* The descriptors of one read. They belong to one of the frames that it overlaps. */
struct arrival {
    uint64_t end;
    struct rd_client_fds set;
    struct rd_error refusal; /* why there are none, or too few */
};

static void free_arrival(struct arrival *arrival)
{
    rd_client_fds_close(&arrival->set);
    rd_error_clear(&arrival->refusal);
    g_free(arrival);
}

static void drop_arrivals_up_to(struct rd_input *input, uint64_t position)
{
    const struct arrival *arrival;

    while ((arrival = g_queue_peek_head(&input->arrivals)) && arrival->end <= position)
        free_arrival(g_queue_pop_head(&input->arrivals));
}

static void accept_fds(const struct rd_session *session, const struct cmsghdr *header,
                       struct arrival *arrival)
{
    size_t count = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
    int r = rd_charge_check(&arrival->set.charge, session->role, count, &arrival->refusal);

    rd_client_fds_add(&arrival->set, (const int *)CMSG_DATA(header), count);
    if (r == 0)
        return;
    rd_client_fds_close(&arrival->set);
    arrival->set = rd_client_fds_new(session->user);
}

static void note_arrival(struct rd_input *input, struct msghdr *message)
{
    struct arrival *last = g_queue_peek_tail(&input->arrivals);
    struct arrival *arrival = g_new0(struct arrival, 1);

    arrival->end = input->position + input->buffer->len;
    arrival->set = rd_client_fds_new(input->session->user);
    if (message->msg_flags & MSG_CTRUNC)
        rd_fail(&arrival->refusal, EMFILE, "The daemon has no room for more descriptors.");
    for (struct cmsghdr *c = CMSG_FIRSTHDR(message); c; c = CMSG_NXTHDR(message, c)) {
        if (c->cmsg_level == SOL_SOCKET && c->cmsg_type == SCM_RIGHTS)
            accept_fds(input->session, c, arrival);
    }
    /* A run of refusals needs only one record, or each byte sent could cost one. */
    if (last && last->refusal.code && arrival->set.fds->len == 0) {
        last->end = arrival->end;
        return free_arrival(arrival);
    }
    g_queue_push_tail(&input->arrivals, arrival);
}

static void free_buffer(GString *buffer)
{
    size_t wiped = MIN(buffer->len, MAX_WIPED);

    explicit_bzero(buffer->str + buffer->len - wiped, wiped);
    g_string_free(buffer, TRUE);
}

/* Moves the bytes from `start` on to a new buffer. Unlike realloc(), it wipes the old one. */
static void move_buffer(struct rd_input *input, size_t start, size_t capacity)
{
    GString *old = input->buffer;

    input->buffer = g_string_sized_new(capacity);
    g_string_append_len(input->buffer, old->str + start, (gssize)(old->len - start));
    free_buffer(old);
}

static void append(struct rd_input *input, char *chunk, size_t length)
{
    size_t total = input->buffer->len + length;

    if (total >= input->buffer->allocated_len && total < MAX_WIPED)
        move_buffer(input, 0, total);
    g_string_append_len(input->buffer, chunk, (gssize)length);
    explicit_bzero(chunk, length);
}

void rd_input_read(struct rd_input *input, int socket)
{
    static char chunk[READ_SIZE];
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(RD_MAX_MESSAGE_FDS * sizeof(int))];
    struct msghdr message = {
        .msg_iov = &(struct iovec){chunk, sizeof(chunk)},
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = sizeof(control),
    };
    ssize_t length = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);

    if (length <= 0) {
        input->at_end = length == 0 || (errno != EAGAIN && errno != EINTR);
        return;
    }
    append(input, chunk, length);
    if (message.msg_controllen || (message.msg_flags & MSG_CTRUNC))
        note_arrival(input, &message);
}

/* Keeps only the last `length` bytes scanned, and those not scanned yet. */
static void forget_all_but(struct rd_input *input, size_t length)
{
    size_t done = input->scanned - length;

    if (done)
        move_buffer(input, done, input->buffer->len - done);
    input->position += done;
    input->scanned = length;
}

static int charge_unfinished(struct rd_input *input, size_t length, struct rd_error *error)
{
    int r = rd_charge_set(&input->unfinished, input->session->role, length, error);

    if (r < 0)
        rd_charge_release(&input->unfinished);
    return r;
}

enum rd_scan rd_input_next(struct rd_input *input, const char **text, struct rd_error *error)
{
    const struct rd_limits *limits = &rd_settings()->limits;
    struct rd_reader *reader = &input->reader;
    size_t used;

    reader->limits = (struct rd_frame_limits){limits->message_bytes, limits->message_depth,
                                              limits->message_memory};

    enum rd_scan scan = rd_reader_scan(reader, input->buffer->str + input->scanned,
                                       input->buffer->len - input->scanned, &used, error);

    input->scanned += used;
    if (scan == RD_SCAN_MORE && input->at_end)
        scan = rd_reader_finish(reader, error);
    if (scan == RD_SCAN_MORE && charge_unfinished(input, reader->frame.length, error) < 0) {
        rd_reader_abandon(reader);
        scan = RD_SCAN_ERROR;
    }
    if (scan == RD_SCAN_MORE)
        forget_all_but(input, reader->frame.length);
    /* Descriptors that no earlier request claimed must not go to this one. */
    drop_arrivals_up_to(input, input->position + input->scanned - reader->frame.length);
    *text = input->buffer->str + input->scanned - reader->frame.length;
    return scan;
}

static int repeat_refusal(const struct rd_error *refusal, struct rd_error *error)
{
    rd_fail(error, refusal->number, "%s", refusal->message);
    return refusal->data.limit ? rd_error_limit(error, refusal->data.limit) : -refusal->number;
}

int rd_input_take_fds(struct rd_input *input, size_t count, struct rd_client_fds *set,
                      struct rd_error *error)
{
    const GArray *fds = set->fds;

    for (GList *link = input->arrivals.head; link && fds->len < count; link = link->next) {
        struct arrival *arrival = link->data;

        rd_client_fds_move(&arrival->set, set, MIN(arrival->set.fds->len, count - fds->len));
        if (fds->len < count && arrival->refusal.code)
            return repeat_refusal(&arrival->refusal, error);
    }
    if (fds->len == count)
        return 0;
    return rd_error_set(error, RD_INVALID_REQUEST, EBADF,
                        "The request announces %zu descriptor%s, and %u came with it.", count,
                        rd_plural(count), fds->len);
}

void rd_input_init(struct rd_input *input, struct rd_session *session)
{
    *input = (struct rd_input){
        .session = session,
        .buffer = g_string_new(NULL),
        .unfinished = rd_charge_for(session->user, RD_INPUT_BYTES),
    };
}

void rd_input_clear(struct rd_input *input)
{
    drop_arrivals_up_to(input, UINT64_MAX);
    rd_charge_release(&input->unfinished);
    free_buffer(input->buffer);
}
