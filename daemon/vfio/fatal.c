/* SPDX-License-Identifier: MIT */
/*
 * Ending the daemon over a VFIO device. libmlx5 cannot cancel a command, nor close a dead device in
 * less than minutes. When the process ends, the kernel stops the device's DMA and resets it.
 */
#include "daemon/vfio/vfio.h"

#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/device/affected.h"
#include "daemon/device/events.h"

#include <infiniband/mlx5dv.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define EXIT_DELAY_MS 100
#define DIED INT_MIN

/* Set while this thread is in the library's health check. */
static _Thread_local sigjmp_buf *volatile way_out;

/* Any other abort, such as the watchdog's, takes its usual course. */
static void on_abort(int number, siginfo_t *info, void *unused G_GNUC_UNUSED)
{
    if (way_out && info->si_pid == getpid())
        siglongjmp(*way_out, 1);
    signal(number, SIG_DFL);
    raise(number);
}

/* The library reports dead firmware only by calling abort(), with no message. */
static int process_or_die(struct ibv_context *verbs)
{
    static bool is_prepared;
    sigjmp_buf here;

    if (!is_prepared) {
        is_prepared = true;
        sigaction(
            SIGABRT,
            &(struct sigaction){.sa_sigaction = on_abort, .sa_flags = SA_SIGINFO | SA_NODEFER},
            NULL);
    }
    if (sigsetjmp(here, 0) != 0) {
        way_out = NULL;
        return DIED;
    }
    way_out = &here;

    int r = rd_status(mlx5dv_vfio_process_events(verbs));

    way_out = NULL;
    return r;
}

static void say_why(const struct rd_device *device, const char *reason)
{
    rd_log(LOG_ERR, "Ending, so that the kernel resets the VFIO device %s, because %s.",
           device->name, reason);
}

static void on_time_up(int fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
    _exit(EXIT_FAILURE);
}

/* Ends the daemon, after a moment in which clients get the event. `reason` follows "because". */
static void give_up(const struct rd_device *device, const char *reason)
{
    static struct event *timer;

    if (timer)
        return;
    say_why(device, reason);
    timer = rd_event_new(-1, 0, on_time_up, NULL);
    rd_timer_start(timer, EXIT_DELAY_MS);
}

bool rd_vfio_process_events(struct rd_device *device, struct ibv_context *verbs)
{
    int r = process_or_die(verbs);

    if (r == 0)
        return true;

    /* After a failed request for pages, the library answers no other. */
    g_autofree char *reason =
        r == DIED
            ? g_strdup("its firmware has died, or it has left the bus")
            : g_strdup_printf("its firmware's requests cannot be served (%s)", g_strerror(-r));
    g_autoptr(GPtrArray) affected = rd_affected_objects(device, 0);

    rd_event_emit(&(struct rd_event){&rd_device_fatal_event, device, .affected = affected},
                  "%s has failed, and its objects are lost.", device->name);
    give_up(device, reason);
    return false;
}

void rd_vfio_after_hang(const struct rd_device *device)
{
    give_up(device, "its firmware does not answer a command");
}

/*
 * Ends the daemon after EINTR, which no signal that it handles can cause. The command would still
 * run, and the next one could return its reply.
 */
void rd_vfio_after_call(const struct rd_device *device, int r)
{
    if (r != -EINTR)
        return;
    say_why(device, "a signal has interrupted a command, whose reply could be taken for another's");
    _exit(EXIT_FAILURE);
}
