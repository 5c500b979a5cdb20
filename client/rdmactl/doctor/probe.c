/* SPDX-License-Identifier: MIT */
/* A question that a child process answers. */
#include "client/rdmactl/doctor/probe.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/rdmactl/base/jsonutil.h"
#include "client/rdmactl/base/term.h"
#include "protocol/decode.h"
#include "protocol/encode.h"
#include "protocol/value.h"

#define PIPE_BYTES (1 << 20)

G_GNUC_NORETURN static void answer_and_exit(const struct probe *probe, int pipe_end, probe_fn *ask,
                                            const void *question)
{
    void *answer = rd_value_new(probe->record);
    struct rd_encoder encoder = {.out = g_string_new(NULL)};

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* So that the answer need not wait to be read while the parent waits for a stalled probe. */
    fcntl(pipe_end, F_SETPIPE_SZ, PIPE_BYTES);
    dup2(probe->complaints, STDOUT_FILENO);
    dup2(probe->complaints, STDERR_FILENO);
    ask(question, answer);
    rd_encode(&encoder, probe->record, answer);
    _exit(dprintf(pipe_end, "%s", encoder.out->str) < 0);
}

int probe_start(struct probe *probe, const struct rd_record *record, probe_fn *ask,
                const void *question)
{
    int ends[2] = {-1, -1};

    probe->record = record;
    probe->complaints = memfd_create("complaints", MFD_CLOEXEC);
    if (probe->complaints < 0)
        return -errno;
    probe->pid = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (probe->pid == 0)
        answer_and_exit(probe, ends[1], ask, question);

    int r = probe->pid < 0 ? -errno : 0;

    probe->answer = ends[0];
    if (ends[1] >= 0)
        close(ends[1]);
    if (r < 0 && ends[0] >= 0)
        close(ends[0]);
    if (r < 0)
        close(probe->complaints);
    return r;
}

/* What is in the pipe is read even after the deadline, which another probe may have used up. */
static int read_to_end(int fd, int64_t deadline, GString *text)
{
    for (;;) {
        int64_t left_ms = MAX(deadline - g_get_monotonic_time(), 0) / 1000;
        int ready = poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, (int)left_ms);
        char piece[4096];

        if (ready == 0)
            return -ETIMEDOUT;

        ssize_t length = ready > 0 ? read(fd, piece, sizeof(piece)) : -1;

        if (length > 0)
            g_string_append_len(text, piece, length);
        else if (length == 0 || errno != EINTR)
            return 0;
    }
}

/* Such as libibverbs' word on a provider that does not load. */
static void pass_on(int complaints)
{
    g_autoptr(GString) text = g_string_new(NULL);
    char piece[4096];
    ssize_t length;

    while ((length = pread(complaints, piece, sizeof(piece), (off_t)text->len)) > 0)
        g_string_append_len(text, piece, length);
    for (char *line = text->str, *end; line < text->str + text->len; line = end + 1) {
        end = strchrnul(line, '\n');
        *end = '\0';
        term_print(stderr, STYLE_PLAIN, line);
        fputc('\n', stderr);
    }
}

int probe_finish(struct probe *probe, int64_t deadline, void *answer)
{
    g_autoptr(GString) text = g_string_new(NULL);
    int r = read_to_end(probe->answer, deadline, text);

    kill(probe->pid, SIGKILL);
    waitpid(probe->pid, NULL, r == -ETIMEDOUT ? WNOHANG : 0);
    pass_on(probe->complaints);
    close(probe->complaints);
    close(probe->answer);

    g_autoptr(json_object) json = json_tokener_parse(text->str);
    struct rd_error error = {0};

    if (!json)
        return r < 0 ? r : -EPIPE;
    r = rd_decode(&(struct rd_decoder){.error = &error}, probe->record, json, answer);
    rd_error_clear(&error);
    return r < 0 ? -EPIPE : 0;
}
