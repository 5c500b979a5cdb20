/* SPDX-License-Identifier: MIT */
/* Reads keys on a thread of their own, and restores the terminal on every way out. */
#include "client/rdmactl/base/quit_key.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <termios.h>
#include <unistd.h>

#include "client/rdmactl/base/term.h"

static struct termios original;

/* In the background the settings are the shell's. A terminal that is not ours has no foreground. */
static bool is_in_foreground(void)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO);

    return foreground <= 0 || foreground == getpgrp();
}

static void restore_terminal(void)
{
    if (is_in_foreground())
        tcsetattr(STDIN_FILENO, TCSANOW, &original);
}

static void take_single_keys(void)
{
    struct termios settings = original;

    settings.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    settings.c_cc[VMIN] = 1;
    settings.c_cc[VTIME] = 0;
    if (is_in_foreground())
        tcsetattr(STDIN_FILENO, TCSANOW, &settings);
}

/* SIGCONT waits, or it would take the keys again before the handler of a stop is back in place. */
static void handle(int number, void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART | SA_NODEFER};

    sigemptyset(&action.sa_mask);
    sigaddset(&action.sa_mask, SIGCONT);
    sigaction(number, &action, NULL);
}

/* Lets the signal do what it would have. Only a stop returns from raise(). */
static void on_signal(int number)
{
    int saved = errno;

    if (number != SIGCONT) {
        restore_terminal();
        handle(number, SIG_DFL);
        raise(number);
        handle(number, on_signal);
    }
    take_single_keys();
    errno = saved;
}

static void *read_keys(void *data G_GNUC_UNUSED)
{
    sigset_t all;

    /* Handlers on two threads could set the terminal in the wrong order. SIGTTIN must still stop.
     */
    sigfillset(&all);
    sigdelset(&all, SIGTTIN);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    for (char key; read(STDIN_FILENO, &key, 1) == 1;) {
        if (g_ascii_tolower(key) != 'q')
            continue;
        /* Not exit(), whose handlers would run while the main thread goes on. */
        flockfile(stdout);
        fflush(stdout);
        restore_terminal();
        _exit(EXIT_OK);
    }
    return NULL;
}

bool quit_key_enable(void)
{
    static const int signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGABRT, SIGSEGV, SIGUSR1,
                                  SIGUSR2, SIGPIPE, SIGALRM, SIGTERM, SIGTSTP, SIGCONT};

    if (!isatty(STDOUT_FILENO) || !is_in_foreground() || tcgetattr(STDIN_FILENO, &original) < 0)
        return false;
    atexit(restore_terminal);
    for (size_t i = 0; i < G_N_ELEMENTS(signals); i++) {
        struct sigaction inherited;

        if (sigaction(signals[i], NULL, &inherited) == 0 && inherited.sa_handler == SIG_DFL)
            handle(signals[i], on_signal);
    }
    take_single_keys();
    g_thread_unref(g_thread_new("keys", read_keys, NULL));
    return true;
}
