/* SPDX-License-Identifier: MIT */
/* Carries a system call on a device node to the device process and serves its questions. */

#include "emulator/shim/shim.h"

#include <linux/capability.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>

static pthread_mutex_t dumpable_lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t token;

/* A pid survives exec and is reused, so this timestamp tells its address spaces apart. */
static void begin_address_space(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    token = (uint64_t)now.tv_sec << 32 | (uint64_t)now.tv_nsec;
    pthread_mutex_init(&dumpable_lock, NULL);
}

__attribute__((constructor)) static void watch_address_space(void)
{
    begin_address_space();
    pthread_atfork(NULL, NULL, begin_address_space);
}

static int try_own_memory(void)
{
    int fd = openat(AT_FDCWD, "/proc/self/mem", O_RDWR | O_CLOEXEC);

    return fd < 0 ? -errno : fd;
}

/* The file belongs to root while the process is not dumpable, as after a change of user. */
static int open_own_memory(void)
{
    int fd = try_own_memory();

    if (fd != -EACCES)
        return fd;
    pthread_mutex_lock(&dumpable_lock);
    if (prctl(PR_GET_DUMPABLE) != 1) {
        prctl(PR_SET_DUMPABLE, 1);
        fd = try_own_memory();
        prctl(PR_SET_DUMPABLE, 0);
    }
    pthread_mutex_unlock(&dumpable_lock);
    return fd;
}

/* Capabilities belong to the calling thread, not to the process. */
static void add_rights(struct wire_request *request)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    struct rlimit memlock;

    if (syscall(SYS_capget, &header, sets) == 0)
        request->capabilities = (uint64_t)sets[1].effective << 32 | sets[0].effective;
    if (getrlimit(RLIMIT_MEMLOCK, &memlock) == 0)
        request->memlock_limit = memlock.rlim_cur;
}

/* Returns the socket on which the replies come. */
static int submit(int node, const struct wire_request *request)
{
    int memory = open_own_memory();
    int pair[2];
    int error;

    if (memory < 0)
        return memory;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0) {
        error = -errno;
        close(memory);
        return error;
    }
    /* Whoever shares the node may have made it non-blocking. */
    while ((error = wire_send(node, request, sizeof(*request), (int[]){pair[1], memory}, 2)) ==
           -EAGAIN)
        poll(&(struct pollfd){.fd = node, .events = POLLOUT}, 1, -1);
    close(memory);
    close(pair[1]);
    if (!error)
        return pair[0];
    close(pair[0]);
    return error;
}

static int answer_question(int sock, const struct wire_reply *question)
{
    struct wire_answer answer = {0};
    int error;
    int fd;

    if (question->type == WIRE_SEND_FD)
        fd = fcntl((int)question->address, F_DUPFD_CLOEXEC, 0);
    else
        fd = shim_describe_range(question->address, question->length, &answer);
    error = wire_send(sock, &answer, sizeof(answer), &fd, fd >= 0);
    if (fd >= 0)
        close(fd);
    return error;
}

/*
 * The device closes the socket right after its last reply. Linux looks for a message and then for a
 * close, without a lock, so a reader that is held up in between is told of the close first.
 */
static int receive_reply(int sock, struct wire_reply *reply, int fds[WIRE_MAX_FDS])
{
    int error = wire_receive(sock, reply, sizeof(*reply), fds);

    return error == -ECONNRESET ? wire_receive(sock, reply, sizeof(*reply), fds) : error;
}

static int await_result(int sock, struct wire_reply *reply, int *fd)
{
    for (;;) {
        int fds[WIRE_MAX_FDS];
        int error = receive_reply(sock, reply, fds);

        if (!error && reply->type == WIRE_DONE) {
            *fd = fds[0];
            return reply->error;
        }
        if (!error)
            error = answer_question(sock, reply);
        if (error)
            return error;
    }
}

static void store_fd(const struct wire_reply *reply, int fd)
{
    void *place = (void *)(uintptr_t)reply->address;
    int64_t wide = fd;

    if (reply->length == sizeof(wide))
        memcpy(place, &wide, sizeof(wide));
    else
        memcpy(place, &fd, sizeof(fd));
}

int shim_request(int node, struct wire_request request, int *fd)
{
    struct wire_reply reply = {0};
    int saved_errno = errno;
    int cancel_state;
    int result;

    /* The calls that this stands in for are no cancellation points. */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    request.token = token;
    request.thread = gettid() == getpid() ? 0 : gettid();
    add_rights(&request);
    *fd = -1;
    result = submit(node, &request);
    if (result >= 0) {
        int sock = result;

        result = await_result(sock, &reply, fd);
        close(sock);
    }
    if (request.type == WIRE_IOCTL && *fd >= 0)
        store_fd(&reply, *fd);
    pthread_setcancelstate(cancel_state, NULL);
    /* The libraries clean up between a failure and its report. */
    errno = saved_errno;

    /* Without its device process, a node is that of a device that has been removed. */
    return result == -EPIPE || result == -ECONNRESET || result == -ENOTCONN ? -EIO : result;
}
