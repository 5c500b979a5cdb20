/* SPDX-License-Identifier: MIT */
/* Telling the user, on stderr, and the daemon, if there is one. */
#include "client/preload/verbs/report.h"

#include "client/preload/verbs/module.h"
#include "client/verbs/calls.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

/* After this many lines in a burst, there is one a second. */
#define MAX_BURST 64

enum verdict {
    SAY,
    SAY_AS_LAST,
    DROP
};

/* A program that retries in a loop would otherwise fill its log with one line. */
static enum verdict judge(const struct line *line)
{
    static struct line last;
    static time_t last_at, paid_until;
    static bool is_flooded;
    enum verdict verdict = DROP;
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    lock_tables();
    if (paid_until <= now.tv_sec) {
        paid_until = now.tv_sec;
        is_flooded = false;
    }
    if ((strcmp(last.text, line->text) != 0 || now.tv_sec - last_at >= MAX_BURST) &&
        paid_until - now.tv_sec < MAX_BURST) {
        last = *line;
        last_at = now.tv_sec;
        verdict = ++paid_until - now.tv_sec == MAX_BURST && !is_flooded ? SAY_AS_LAST : SAY;
        is_flooded |= verdict == SAY_AS_LAST;
    }
    unlock_tables();
    return verdict;
}

int connect_to_daemon(struct rdmad **client)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    *client = NULL;
    if (fd < 0)
        return -errno;
    snprintf(address.sun_path, sizeof(address.sun_path), "%s",
             settings->socket[0] ? settings->socket : rdmad_default_socket());
    if (connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
        return rdmad_connect_fd(fd, client);

    int r = -errno;

    close(fd);
    return r;
}

/* The daemon reads the request when it can, whether or not this process is still there. */
static void send_event(struct failure failure, const char *message)
{
    struct rdmad *client;

    if (connect_to_daemon(&client) < 0)
        return;

    struct json_object *params = json_object_new_object();
    char command[64];

    snprintf(command, sizeof(command), "%s", program_invocation_short_name);
    for (char *at = command; *at; at++)
        *at = (signed char)*at < ' ' ? '?' : *at;
    add_param(params, "step", json_object_new_string(failure.step));
    add_param(params, "message", json_object_new_string(message));
    add_param(params, "command", json_object_new_string(command));
    if (failure.device)
        add_param(params, "device", json_object_new_string(failure.device->name));
    if (failure.port)
        add_param(params, "port", json_object_new_int(failure.port));
    if (failure.qp_num)
        add_param(params, "qp_num", json_object_new_int64(failure.qp_num));
    if (rdmad_call_async(client, "event.report", params, NULL, 0, NULL, NULL) == 0)
        rdmad_dispatch(client);
    rdmad_close(client);
}

void report(struct failure failure, const struct line *line)
{
    int saved = errno, cancel_state;
    /* These are few, and the user has asked for them. */
    enum verdict verdict = strcmp(failure.step, "option") == 0 ? SAY : judge(line);

    if (verdict == DROP)
        return;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    line_print(line->text);
    if (verdict == SAY_AS_LAST)
        line_print("While failures come this fast, only one a second is explained.");
    send_event(failure, line->text);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved;
}
