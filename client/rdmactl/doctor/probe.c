/* SPDX-License-Identifier: MIT */
/* A question that a child process answers. */
#include "client/rdmactl/doctor/probe.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

G_GNUC_NORETURN static void answer_and_exit(int pipe_end, int complaints, probe_fn *ask,
                                            const void *question)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(complaints, STDOUT_FILENO);
    dup2(complaints, STDERR_FILENO);
    _exit(dprintf(pipe_end, "%s", json_text(ask(question))) < 0);
}

int probe_start(struct probe *probe, probe_fn *ask, const void *question)
{
    int ends[2] = {-1, -1};

    probe->complaints = memfd_create("complaints", MFD_CLOEXEC);
    if (probe->complaints < 0)
        return -errno;
    probe->pid = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (probe->pid == 0)
        answer_and_exit(ends[1], probe->complaints, ask, question);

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
    char piece[4096];
    ssize_t length;

    for (off_t at = 0; (length = pread(complaints, piece, sizeof(piece), at)) > 0; at += length)
        fwrite(piece, 1, length, stderr);
}

int probe_finish(struct probe *probe, int64_t deadline, json_object **answer)
{
    g_autoptr(GString) text = g_string_new(NULL);
    int r = read_to_end(probe->answer, deadline, text);

    kill(probe->pid, SIGKILL);
    waitpid(probe->pid, NULL, r == -ETIMEDOUT ? WNOHANG : 0);
    pass_on(probe->complaints);
    close(probe->complaints);
    close(probe->answer);
    *answer = json_tokener_parse(text->str);
    if (*answer)
        return 0;
    return r < 0 ? r : -EPIPE;
}
