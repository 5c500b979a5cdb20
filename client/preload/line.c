/* SPDX-License-Identifier: MIT */
/* A line of explanation, and its way to stderr. */
#include "client/preload/line.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void line_add(struct line *line, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line->text + line->length, sizeof(line->text) - line->length, format, arguments);
    va_end(arguments);
    line->length += strlen(line->text + line->length);
}

/* With close-on-exec, the program has closed stderr, and this is one of its own files. */
static bool can_write(void)
{
    struct pollfd output = {.fd = STDERR_FILENO, .events = POLLOUT};

    return fcntl(STDERR_FILENO, F_GETFD) == 0 && poll(&output, 1, 0) == 1 &&
           output.revents == POLLOUT;
}

/* While SIGTTOU is blocked, a job in the background may write. */
static void write_without_signals(const char *text, size_t length)
{
    sigset_t blocked, before, pending;

    sigemptyset(&blocked);
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGXFSZ);
    sigaddset(&blocked, SIGTTOU);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    sigpending(&pending);
    if (write(STDERR_FILENO, text, length) < 0 && (errno == EPIPE || errno == EFBIG)) {
        int raised = errno == EPIPE ? SIGPIPE : SIGXFSZ;

        sigemptyset(&blocked);
        sigaddset(&blocked, raised);
        if (!sigismember(&pending, raised))
            sigtimedwait(&blocked, NULL, &(struct timespec){0});
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void line_print(const char *text)
{
    char whole[sizeof(struct line) + 128];
    int saved = errno, cancel_state;
    size_t length = 0;

    snprintf(whole, sizeof(whole), "rdmactl run: %.64s[%d]: %s", program_invocation_short_name,
             getpid(), text);
    for (; whole[length]; length++) {
        if ((unsigned char)whole[length] < ' ' || (unsigned char)whole[length] > '~')
            whole[length] = '?';
    }
    whole[length++] = '\n';
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    if (can_write())
        write_without_signals(whole, length);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved;
}
