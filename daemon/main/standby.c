/* SPDX-License-Identifier: MIT */
/* Standing by while the settings have a fault. */
#include "daemon/main/standby.h"

#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/base/options.h"
#include "daemon/base/settings.h"
#include "daemon/rpc/connection.h"
#include "protocol/printable.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#define RETRY_MS 1000

/* A file in the state directory, which says that the last start failed for its settings. */
#define MARKER "start-failed"

static char *last_fault;
static struct rd_error refusal;
static bool is_mended;

static char *marker_path(void)
{
    const char *folder = rd_state_directory();

    return folder ? g_build_filename(folder, MARKER, NULL) : NULL;
}

void rd_standby_reset(void)
{
    g_autofree char *path = marker_path();

    if (path)
        unlink(path);
}

static bool is_first_failure(void)
{
    g_autofree char *path = marker_path();
    int fd = path ? open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600) : -1;

    if (fd >= 0)
        close(fd);
    else
        rd_standby_reset();
    return fd >= 0;
}

static void announce(struct rd_error *fault)
{
    char *text = rd_error_text(fault);

    if (g_strcmp0(text, last_fault) != 0) {
        rd_fail(&refusal, EBADMSG, "rdmad cannot start: %s", text);
        rd_error_hint(&refusal, "It keeps its regions, and starts once that is mended.");
        rd_log(LOG_ERR, "%s %s", refusal.message, refusal.data.hint);

        g_autofree char *line = rd_printable(text);

        sd_notifyf(false, "STATUS=Not serving: %s", line);
    }
    g_free(last_fault);
    last_fault = text;
    rd_error_clear(fault);
}

static void try_again(int fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
    struct rd_error fault = {0};

    sd_notify(false, "WATCHDOG=1");
    is_mended = rd_settings_load(rd_settings_path(), rd_options()->config != NULL, &fault) == 0;
    if (is_mended)
        rd_log(LOG_NOTICE, "The settings are sound again. Restarting.");
    else
        announce(&fault);
}

static void refuse_client(int fd, short what G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
    int socket = accept4(fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (socket >= 0)
        rd_connection_refuse(socket, &refusal);
}

bool rd_standby_is_needed(void)
{
    return sd_listen_fds(false) > 0;
}

bool rd_standby_start(struct rd_error *fault)
{
    int end = SD_LISTEN_FDS_START + sd_listen_fds(false);

    announce(fault);
    if (is_first_failure())
        return false;
    for (int fd = SD_LISTEN_FDS_START; fd < end; fd++) {
        if (sd_is_socket(fd, AF_UNIX, SOCK_STREAM, true) > 0)
            rd_watch_readable(fd, refuse_client, NULL);
    }
    rd_timer_start(rd_event_new(-1, EV_PERSIST, try_again, NULL), RETRY_MS);
    sd_notify(false, "READY=1");
    return true;
}

bool rd_standby_is_over(void)
{
    return is_mended;
}
