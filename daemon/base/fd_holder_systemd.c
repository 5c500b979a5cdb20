/* SPDX-License-Identifier: MIT */
/* systemd as the holder of stored descriptors. */
#include "daemon/base/fd_holder.h"

#include "daemon/base/log.h"
#include "daemon/base/settings.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#define PROBE_LABEL "#probe"
#define FLUSH_TIMEOUT_US (5 * G_USEC_PER_SEC)
#define MIN_WAIT_US (100 * G_TIME_SPAN_MILLISECOND)

static size_t capacity(void)
{
    const char *announced = g_getenv("FDSTORE"); /* systemd 254 and later */

    if (!g_getenv("NOTIFY_SOCKET"))
        return 0;
    return announced ? g_ascii_strtoull(announced, NULL, 10) : rd_settings()->fd_store_size;
}

static int send_fds(const char *label, const int *fds, size_t count)
{
    /* Without FDPOLL=0, systemd would drop an attacher's pipe as soon as it hangs up. */
    g_autofree char *message = g_strdup_printf("FDSTORE=1\nFDPOLL=0\nFDNAME=%s", label);

    return sd_pid_notify_with_fds(0, false, message, fds, count);
}

static void remove_label(const char *label)
{
    sd_notifyf(false, "FDSTOREREMOVE=1\nFDNAME=%s", label);
}

/*
 * systemd answers no message. It closes what its store has no room for, and drops a whole message
 * if a security policy denies it one of the descriptors. So the same descriptors go to it again,
 * with the only write end of a pipe. It skips those that it has, and so the pipe stays open only if
 * it may receive them all and had room to spare after the first message.
 */
static bool holds(const int *fds, size_t count, int64_t deadline)
{
    g_autofree int *probe = g_new(int, count + 1);
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    memcpy(probe, fds, count * sizeof(*fds));
    probe[count] = ends[1];

    int r = send_fds(PROBE_LABEL, probe, count + 1);

    close(ends[1]);
    if (r > 0)
        r = sd_notify_barrier(false, MAX(deadline - g_get_monotonic_time(), MIN_WAIT_US));

    bool is_held = r > 0 && poll(&(struct pollfd){.fd = ends[0]}, 1, 0) == 0; /* no hang-up */

    remove_label(PROBE_LABEL);
    close(ends[0]);
    return is_held;
}

static int add(const char *label, const int *fds, size_t count, int64_t deadline)
{
    int r = send_fds(label, fds, count);

    return r < 0 ? r : holds(fds, count, deadline);
}

static void flush(void)
{
    /* What is queued is read even after a crash, so a slow manager is no reason to fail. */
    int r = sd_notify_barrier(false, FLUSH_TIMEOUT_US);

    if (r < 0)
        rd_log(LOG_WARNING, "systemd has not read the daemon's messages yet: %s.", g_strerror(-r));
}

/* It is always present, since systemd keeps the store even when it re-executes itself. */
const struct rd_fd_holder rd_systemd_holder = {
    .capacity = capacity,
    .add = add,
    .remove = remove_label,
    .flush = flush,
    .room_hint = "Raise FileDescriptorStoreMax= in the unit and, before systemd 254, fd_store_size "
                 "in the daemon's settings.",
    .drop_hint = "Check that SELinux has the rdmad policy module, and that FileDescriptorStoreMax= "
                 "in the unit is not below fd_store_size.",
};
