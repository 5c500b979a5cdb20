/* SPDX-License-Identifier: MIT */
/*
 * Preloaded, it kills the process just before a change to the state directory or a message to
 * systemd. It counts those while the file $CRASH_AT exists, and that file's size says which it is.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static void pass_point(void)
{
    static atomic_long passed;
    const char *path = getenv("CRASH_AT");
    struct stat status;

    if (path && stat(path, &status) == 0 && ++passed >= status.st_size)
        raise(SIGKILL);
}

int rename(const char *from, const char *to) /* NOLINT: the header's names are reserved ones */
{
    /* The event log is written at times of its own, which would shift the points between runs. */
    if (!strstr(to, "-events.json"))
        pass_point();
    return renameat(AT_FDCWD, from, AT_FDCWD, to);
}

int unlink(const char *name)
{
    pass_point();
    return unlinkat(AT_FDCWD, name, 0);
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    /* Only sd_notify() gives an address. */
    if (message->msg_name)
        pass_point();
    return syscall(SYS_sendmsg, fd, message, flags);
}
