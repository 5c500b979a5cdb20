/* SPDX-License-Identifier: MIT */
/* Socket activation, readiness and the watchdog. */
#include "daemon/main/service.h"

#include "daemon/base/fd_store.h"
#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/rpc/listener.h"
#include "daemon/rpc/status.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

void rd_service_adopt_sockets(void)
{
    char **names = NULL;
    int count = sd_listen_fds_with_names(true, &names);

    for (int i = 0; i < count; i++) {
        int fd = SD_LISTEN_FDS_START + i;

        if (rd_fd_store_inherit(names[i], fd)) {
            rd_log(LOG_DEBUG, "The stored descriptor \"%s\" is back.", names[i]);
        } else if (sd_is_socket(fd, AF_UNIX, SOCK_STREAM, true) > 0) {
            rd_listener_adopt(fd, g_str_equal(names[i], "capped"));
        } else {
            rd_log(LOG_WARNING, "The passed descriptor \"%s\" is no listening Unix socket.",
                   names[i]);
            close(fd);
        }
        free(names[i]);
    }
    free(names);
}

void rd_service_update_status(void)
{
    static char *last;
    g_autofree char *line = rd_status_line();

    if (g_strcmp0(line, last) == 0)
        return;
    sd_notifyf(false, "STATUS=%s", line);
    g_free(last);
    last = g_steal_pointer(&line);
}

static void feed_watchdog(int fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
    sd_notify(false, "WATCHDOG=1");
}

void rd_service_ready(void)
{
    static struct event *watchdog;
    uint64_t microseconds;

    if (!watchdog && sd_watchdog_enabled(false, &microseconds) > 0) {
        watchdog = rd_event_new(-1, EV_PERSIST, feed_watchdog, NULL);
        rd_timer_start(watchdog, MAX(microseconds / 1000 / 3, 1));
    }
    rd_service_update_status();
    sd_notify(false, "READY=1");
}

void rd_service_reloading(void)
{
    sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%" PRId64, g_get_monotonic_time());
}

void rd_service_stopping(void)
{
    sd_notify(false, "STOPPING=1");
}
