/* SPDX-License-Identifier: MIT */
/* Sets up the far side of a peer, and sees to it that the process ends with its stream. */
#include "client/rdmactl/hosts/role.h"

#include <fcntl.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "client/rdmactl/base/term.h"
#include "client/rdmactl/hosts/channel.h"

enum {
    /* For a role to return by itself after the stream has closed. */
    PATIENCE_MICROSECONDS = 1500000,
};

struct watch {
    int stream;
    sem_t has_started;
};

/* A role may be deep in a checksum or a driver, and the kernel frees all that it holds. */
static void *end_with_stream(void *data)
{
    struct watch *watch = data;

    sem_post(&watch->has_started);
    while (poll(&(struct pollfd){.fd = watch->stream, .events = POLLRDHUP}, 1, -1) < 1)
        continue;
    g_usleep(PATIENCE_MICROSECONDS);
    _exit(EXIT_UNREACHABLE);
}

/* Roles may fork, which is safe only once the thread has started and so holds no lock. */
static void watch_stream(int stream)
{
    static struct watch watch;

    watch.stream = stream;
    sem_init(&watch.has_started, 0, 0);
    g_thread_unref(g_thread_new("stream", end_with_stream, &watch));
    sem_wait(&watch.has_started);
}

/* It stays blocking, because the login's other processes may share that flag. */
static int own_copy(int fd)
{
    return fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

static int serve_named(struct peer *near, const char *name)
{
    for (const struct peer_role *const *role = peer_roles; *role; role++)
        if (strcmp((*role)->name, name) == 0)
            return (*role)->serve(near);
    peer_refuse(near, "rdmactl " PACKAGE_VERSION " there cannot do this.",
                "Install the same version on both hosts.");
    return EXIT_USAGE;
}

int role_serve(const char *name)
{
    if (isatty(STDIN_FILENO))
        return usage_error("Only another rdmactl runs this, and its login must have no terminal.");

    g_autoptr(Peers) all = peers_adopt(own_copy(STDIN_FILENO), own_copy(STDOUT_FILENO));
    struct channel *channel = peers_get(all, 0)->channel;

    watch_stream(own_copy(STDIN_FILENO));
    /* Nothing that a role or a library reads or prints may get between the messages. */
    if (!freopen("/dev/null", "r", stdin) || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        return fail(EXIT_REFUSED, "Cannot set the stream aside: %s.", strerror(errno));
    signal(SIGPIPE, SIG_IGN);
    g_string_append(channel->output, "{\"rdmactl\":\"" PACKAGE_VERSION "\"}\n");
    channel_write(channel);

    int status = serve_named(&channel->peer, name);

    while (channel->state == CHANNEL_OPEN && channel->output->len > 0)
        peers_poll(all, NO_DEADLINE);
    return channel->peer.fault == PEER_BAD_MESSAGE ? peer_explain(&channel->peer) : status;
}
