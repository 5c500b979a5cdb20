/* SPDX-License-Identifier: MIT */
/* Moves one peer's bytes, cuts them into messages, and says why the peer failed. */
#include "client/rdmactl/hosts/channel.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "client/rdmactl/base/jsonutil.h"
#include "client/rdmactl/base/term.h"
#include "protocol/tree.h"

#define GREETING_START "{\"rdmactl\":"
#define SAME_VERSION "Install rdmactl " PACKAGE_VERSION " there."

enum {
    MAX_ERROR_BYTES = 2048,
    MAX_QUOTED_LINES = 3,
    MAX_DEPTH = 32,
    /* A tree may take this many times the largest message. */
    MAX_TREE_FACTOR = 16,
    /* For a login to end once its stream has, and again once it was signalled. */
    PATIENCE_MS = 2000,
};

void channel_init(struct channel *channel, struct peers *peers, const struct peer_options *options)
{
    *channel = (struct channel){
        .peer.channel = channel,
        .peers = peers,
        .options = options,
        .login.errors = -1,
        .in = -1,
        .out = -1,
        .input = g_string_new(NULL),
        .output = g_string_new(NULL),
        .errors = g_string_new(NULL),
        .deadline = NO_DEADLINE,
    };
}

void channel_clear(struct channel *channel)
{
    g_string_free(channel->input, true);
    g_string_free(channel->output, true);
    g_string_free(channel->errors, true);
    g_free(channel->peer.cause);
    g_free(channel->peer.fix);
}

static void close_fd(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static void close_stream(struct channel *channel)
{
    if (channel->out != channel->in)
        close_fd(&channel->out);
    close_fd(&channel->in);
    channel->out = -1;
}

void channel_close(struct channel *channel)
{
    if (channel->state == CHANNEL_CLOSED)
        return;

    /* One that is well ends by itself, which lets srun or kubectl tidy up. */
    bool ends_itself = channel->state == CHANNEL_OPEN && channel->peer.fault != PEER_TIMEOUT;

    close_stream(channel);
    g_clear_pointer(&channel->message, json_object_put);
    g_string_free(channel->input, true);
    channel->input = g_string_new(NULL);
    channel->state = CHANNEL_CLOSED;
    channel->next_signal = SIGTERM;
    channel->deadline =
        channel->login.pid ? deadline_after(ends_itself ? PATIENCE_MS : 0) : NO_DEADLINE;
    channel_check(channel);
}

void channel_fail(struct channel *channel, enum peer_fault fault, const char *fix,
                  const char *format, ...)
{
    va_list arguments;

    if (channel->state == CHANNEL_CLOSED)
        return;
    va_start(arguments, format);
    channel->peer.cause = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    channel->peer.fix = g_strdup(fix);
    channel->peer.fault = fault;
    channel_close(channel);
}

void channel_log_in(struct channel *channel, const char *host, const char *role)
{
    g_auto(rd_error) error = {0};

    if (login_start(&channel->login, &channel->options->login, host,
                    (const char *[]){"peer", role, NULL}, &error) < 0) {
        channel_fail(channel, PEER_UNREACHABLE,
                     error.number == EMFILE ? "Raise the hard limit on open files." : NULL, "%s",
                     error.message);
        return;
    }
    channel->in = channel->out = channel->login.stream;
    fcntl(channel->in, F_SETFL, O_NONBLOCK);
    channel->state = CHANNEL_LOGIN;
    channel->deadline = deadline_after(channel->options->login_timeout_ms);
}

static void take_greeting(struct channel *channel, json_object *greeting)
{
    const char *version = member_text(greeting, "rdmactl");

    if (!channel->options->any_version && g_strcmp0(version, PACKAGE_VERSION) != 0) {
        channel_fail(channel, PEER_OTHER_VERSION, SAME_VERSION,
                     "%s has rdmactl %.40s, and this is " PACKAGE_VERSION ".", channel->peer.host,
                     version ? version : "of an unknown version");
        return;
    }
    channel->state = CHANNEL_OPEN;
    channel->has_greeted = true;
    channel->deadline = channel->is_expected ? deadline_after(channel->timeout_ms) : NO_DEADLINE;
    channel_write(channel);
}

static size_t max_message(const struct channel *channel)
{
    return channel->options->max_message ? channel->options->max_message : PEER_MAX_MESSAGE;
}

/* The first `length` bytes of input, with their line end, as an object. NULL if they are none. */
static json_object *parse_line(const struct channel *channel, size_t length)
{
    struct rd_reader reader = {
        .limits = {max_message(channel), MAX_DEPTH, MAX_TREE_FACTOR * max_message(channel)}};
    g_auto(rd_error) error = {0};
    g_autoptr(json_object) json = NULL;
    size_t used;

    if (rd_reader_scan(&reader, channel->input->str, length, &used, &error) != RD_SCAN_FRAME ||
        used + 1 < length ||
        rd_tree_build(channel->input->str + used - reader.frame.length, &reader.frame, &json,
                      &error) < 0)
        return NULL;
    return is_object(json) ? g_steal_pointer(&json) : NULL;
}

static void refuse_input(struct channel *channel)
{
    const char *text = channel->input->str + strspn(channel->input->str, "\r\n");
    int length = (int)MIN(strcspn(text, "\r\n"), 60);

    if (channel->state == CHANNEL_LOGIN)
        channel_fail(
            channel, PEER_BAD_MESSAGE, "Check that the shell there prints nothing when it starts.",
            "%s printed '%.*s' in place of rdmactl's greeting.", channel->peer.host, length, text);
    else
        channel_fail(channel, PEER_BAD_MESSAGE, NULL, "%s sent '%.*s', which is not a message.",
                     channel->peer.host, length, text);
}

static void take_line(struct channel *channel, size_t length)
{
    g_autoptr(json_object) json = parse_line(channel, length);
    json_object *refusal = member(json, "error");

    if (!json) {
        refuse_input(channel);
        return;
    }
    g_string_erase(channel->input, 0, (gssize)length);
    channel->scanned = 0;
    if (channel->state == CHANNEL_LOGIN) {
        take_greeting(channel, json);
    } else if (member_text(refusal, "cause")) {
        channel_fail(channel, PEER_REFUSED, member_text(refusal, "fix"), "%s: %.1000s",
                     channel->peer.host, member_text(refusal, "cause"));
    } else {
        channel->message = g_steal_pointer(&json);
        channel->deadline = NO_DEADLINE;
    }
}

static bool is_reading(const struct channel *channel)
{
    return (channel->state == CHANNEL_LOGIN || channel->state == CHANNEL_OPEN) && !channel->message;
}

static void find_message(struct channel *channel)
{
    while (is_reading(channel) && channel->scanned < channel->input->len) {
        const GString *input = channel->input;
        const char *end =
            memchr(input->str + channel->scanned, '\n', input->len - channel->scanned);
        size_t length = end ? (size_t)(end - input->str) + 1 : input->len;

        channel->scanned = length;
        if (channel->state == CHANNEL_LOGIN &&
            memcmp(input->str, GREETING_START, MIN(length, strlen(GREETING_START))) != 0)
            refuse_input(channel);
        else if (length > max_message(channel))
            channel_fail(channel, PEER_BAD_MESSAGE, NULL,
                         "%s sent a message of more than %zu KiB, which is the limit.",
                         channel->peer.host, max_message(channel) >> 10);
        else if (end)
            take_line(channel, length);
    }
}

void channel_next_message(struct channel *channel)
{
    g_clear_pointer(&channel->message, json_object_put);
    find_message(channel);
}

static bool would_block(const struct channel *channel)
{
    return channel->is_far_side &&
           poll(&(struct pollfd){.fd = channel->in, .events = POLLIN}, 1, 0) < 1;
}

void channel_read(struct channel *channel)
{
    char block[65536];

    if (!is_reading(channel) || would_block(channel))
        return;

    ssize_t got = read(channel->in, block, sizeof(block));

    if (got > 0) {
        g_string_append_len(channel->input, block, got);
        find_message(channel);
    } else if (got == 0 || (errno != EAGAIN && errno != EINTR)) {
        close_stream(channel);
        channel->state = CHANNEL_ENDING;
        channel->deadline = deadline_after(PATIENCE_MS);
        channel_check(channel);
    }
}

/* A stream that takes no more may still have a reason to give, so only reading ends it. */
void channel_write(struct channel *channel)
{
    GString *output = channel->output;

    if (channel->state != CHANNEL_OPEN || output->len == 0)
        return;

    ssize_t put = channel->is_far_side ? write(channel->out, output->str, output->len)
                                       : send(channel->out, output->str, output->len, MSG_NOSIGNAL);

    if (put >= 0 || (errno != EAGAIN && errno != EINTR))
        g_string_erase(output, 0, put);
}

void channel_read_errors(struct channel *channel)
{
    char block[65536];

    if (channel->login.errors < 0)
        return;

    ssize_t got = recv(channel->login.errors, block, sizeof(block), MSG_DONTWAIT);

    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
        close_fd(&channel->login.errors);
    for (ssize_t i = MAX(got - MAX_ERROR_BYTES, 0); i < got; i++)
        g_string_append_c(channel->errors, block[i] ? block[i] : ' ');
    if (channel->errors->len > MAX_ERROR_BYTES)
        g_string_erase(channel->errors, 0, (gssize)(channel->errors->len - MAX_ERROR_BYTES));
}

/* A new string: a sentence with the last lines of standard error, after a space; or "". */
static char *quote_errors(struct channel *channel)
{
    channel_read_errors(channel);

    g_auto(GStrv) lines = g_strsplit_set(channel->errors->str, "\r\n", -1);
    GString *quote = g_string_new(NULL);

    for (unsigned i = g_strv_length(lines), count = 0; i-- > 0 && count < MAX_QUOTED_LINES;)
        if (*g_strstrip(lines[i]))
            g_string_prepend(g_string_prepend(quote, count++ ? " " : ""), lines[i]);
    if (quote->len > 0)
        g_string_prepend(quote, " It said: ");
    return g_string_free(quote, false);
}

static void explain_end(struct channel *channel)
{
    const char *host = channel->peer.host;
    g_autofree char *said = quote_errors(channel);
    g_auto(rd_error) error = {0};

    /* srun and container runtimes run no shell, and have statuses of their own for this. */
    if (strstr(channel->errors->str, "execve(): rdmactl: No such file") ||
        strstr(channel->errors->str, "\"rdmactl\": executable file not found"))
        channel->login.status = SHELL_NOT_FOUND;
    if (channel->has_greeted)
        channel_fail(channel, PEER_LOST, NULL, "Lost rdmactl on %s.%s", host, said);
    else if (strstr(channel->errors->str, "Unknown kind or command 'peer'"))
        channel_fail(channel, PEER_OTHER_VERSION, SAME_VERSION,
                     "%s has rdmactl 0.1.0, which is too old for this.", host);
    else if (login_explain(&channel->login, &channel->options->login, host, &error))
        channel_fail(channel, error.number == ENOENT ? PEER_NO_RDMACTL : PEER_UNREACHABLE,
                     error.data.hint, "%s%s", error.message, said);
    else
        channel_fail(channel, PEER_UNREACHABLE, NULL,
                     "The login to %s ended with status %d before rdmactl answered.%s", host,
                     channel->login.status, said);
}

static void explain_timeout(struct channel *channel)
{
    g_autofree char *said = quote_errors(channel);

    if (channel->state == CHANNEL_LOGIN)
        channel_fail(channel, PEER_TIMEOUT, "--reply-timeout sets the wait.",
                     "The login to %s did not finish within %g s.%s", channel->peer.host,
                     channel->options->login_timeout_ms / 1000.0, said);
    else
        channel_fail(channel, PEER_TIMEOUT, NULL, "%s did not answer within %g s.%s",
                     channel->peer.host, channel->timeout_ms / 1000.0, said);
}

static void check_closed(struct channel *channel, bool is_late)
{
    if (login_has_ended(&channel->login)) {
        close_fd(&channel->login.errors);
        channel->deadline = NO_DEADLINE;
    } else if (is_late) {
        login_signal(&channel->login, channel->next_signal);
        channel->next_signal = SIGKILL;
        channel->deadline = deadline_after(PATIENCE_MS);
    }
}

void channel_check(struct channel *channel)
{
    bool is_late = g_get_monotonic_time() >= channel->deadline;

    if (channel->state == CHANNEL_CLOSED) {
        check_closed(channel, is_late);
    } else if (channel->state == CHANNEL_ENDING) {
        if (login_has_ended(&channel->login) || is_late)
            explain_end(channel);
    } else if (is_late) {
        /* This process may have been the slow one, so what has come meanwhile still counts. */
        channel_read(channel);
        if (is_reading(channel) && g_get_monotonic_time() >= channel->deadline)
            explain_timeout(channel);
    }
}
