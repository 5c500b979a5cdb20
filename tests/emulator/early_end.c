/* SPDX-License-Identifier: MIT */
/* Preloaded, it has recvmsg() report an end of file before each message, as Linux rarely does. */

#include <stdbool.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
    static _Thread_local bool is_early;

    is_early = !is_early;
    if (!is_early)
        return syscall(SYS_recvmsg, fd, message, flags);
    message->msg_controllen = 0;
    return 0;
}
