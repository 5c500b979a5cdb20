/* SPDX-License-Identifier: MIT */
/*
 * rdmad-keeper holds the daemon's descriptors while the daemon is away, where there is no systemd.
 *
 * Regions last only as long as it does, so it is kept too small to need an upgrade: it links only
 * the C library, and serves one daemon at a time.
 */
#include "daemon/base/keeper_wire.h"

#include <err.h>
#include <getopt.h>
#include <search.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>

#define EXIT_USAGE 2

/* The standard three, the sockets, and those of a message that replaces others. */
#define OWN_FDS (8 + KEEPER_MAX_FDS)

static const char usage[] = "usage: rdmad-keeper --socket PATH\n"
                            "Holds the regions of \"rdmad --keeper PATH\" while that restarts.\n";

static struct sockaddr_un address;
static void *kept; /* a tree of keeper_message, by label */
static size_t used, capacity;

static int compare_labels(const void *first, const void *second)
{
    return strcmp(((const struct keeper_message *)first)->text,
                  ((const struct keeper_message *)second)->text);
}

static void drop(const struct keeper_message *label)
{
    struct keeper_message **node = tfind(label, &kept, compare_labels);
    struct keeper_message *entry = node ? *node : NULL;

    if (!entry)
        return;
    tdelete(entry, &kept, compare_labels);
    used -= entry->count;
    keeper_close_fds(entry);
    free(entry);
}

/* Takes the descriptors out of the message, if it succeeds. */
static bool keep(struct keeper_message *message)
{
    drop(message);

    struct keeper_message *entry =
        used + message->count <= capacity ? malloc(sizeof(*entry)) : NULL;

    if (entry)
        *entry = *message;
    if (!entry || !tsearch(entry, &kept, compare_labels)) {
        free(entry);
        return false;
    }
    used += message->count;
    message->count = 0;
    return true;
}

static bool obey(struct keeper_message *message)
{
    if (message->letter == KEEPER_DROP)
        drop(message);
    return message->letter == KEEPER_DROP || (message->letter == KEEPER_KEEP && keep(message));
}

/* A daemon that has missed one entry must not go on, or it would take that region for lost. */
static void hand_back(const void *node, VISIT visit, void *socket)
{
    if ((visit == leaf || visit == postorder) &&
        keeper_send(*(int *)socket, *(struct keeper_message *const *)node) < 0)
        shutdown(*(int *)socket, SHUT_RDWR);
}

static void serve(int socket)
{
    struct keeper_message message = {.letter = KEEPER_READY};

    twalk_r(kept, hand_back, &socket);
    snprintf(message.text, sizeof(message.text), "%zu", capacity);
    keeper_send(socket, &message);
    for (int r; (r = keeper_receive(socket, &message)) == 0 || r == -EMFILE;) {
        bool is_done = r == 0 && obey(&message);

        keeper_close_fds(&message);
        keeper_send(socket, &(struct keeper_message){.letter = is_done ? KEEPER_YES : KEEPER_NO});
    }
}

static void remove_stale_socket(void)
{
    struct stat status;

    if (lstat(address.sun_path, &status) < 0)
        return;
    if (!S_ISSOCK(status.st_mode))
        errx(EXIT_FAILURE, "%s exists, and is not a socket.", address.sun_path);

    int probe = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0);

    if (connect(probe, (struct sockaddr *)&address, sizeof(address)) == 0 || errno != ECONNREFUSED)
        errx(EXIT_FAILURE, "Another program is listening on %s.", address.sun_path);
    close(probe);
    unlink(address.sun_path);
}

static int listen_privately(void)
{
    int listener = socket(AF_UNIX, SOCK_SEQPACKET, 0);

    remove_stale_socket();
    umask(0177);
    if (bind(listener, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        listen(listener, SOMAXCONN) < 0)
        err(EXIT_FAILURE, "Cannot listen on %s", address.sun_path);
    return listener;
}

static size_t raise_file_limit(void)
{
    struct rlimit limit;

    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    if (setrlimit(RLIMIT_NOFILE, &limit) < 0 || limit.rlim_cur <= OWN_FDS)
        errx(EXIT_FAILURE, "The limit on open files leaves no room.");
    return limit.rlim_cur - OWN_FDS;
}

/* A container's first process ignores signals for which it has no handler. */
static void on_signal(int number __attribute__((unused)))
{
    unlink(address.sun_path);
    _exit(EXIT_SUCCESS);
}

static void parse_options(int argc, char **argv)
{
    static const struct option options[] = {{"socket", required_argument, NULL, 's'},
                                            {"help", no_argument, NULL, 'h'},
                                            {"version", no_argument, NULL, 'V'},
                                            {0}};
    const char *path = NULL;
    int option;

    while ((option = getopt_long(argc, argv, "s:h", options, NULL)) == 's' && !path)
        path = optarg;
    if (option == 'h' || option == 'V')
        exit(fputs(option == 'h' ? usage : "rdmad-keeper " PACKAGE_VERSION "\n", stdout) < 0);
    if (option != -1 || !path || optind < argc) {
        fputs(usage, stderr);
        exit(EXIT_USAGE);
    }
    if (!keeper_address(path, &address))
        errx(EXIT_USAGE, "A socket's path must have 1 to %zu bytes.", sizeof(address.sun_path) - 1);
}

int main(int argc, char **argv)
{
    parse_options(argc, argv);
    capacity = raise_file_limit();
    signal(SIGHUP, SIG_IGN);

    int listener = listen_privately();

    signal(SIGINT, on_signal);
    signal(SIGTERM, on_signal);
    for (;;) {
        int socket = accept(listener, NULL, NULL);

        if (socket < 0) {
            sleep(1); /* exiting would lose every region */
            continue;
        }
        if (keeper_trusts(socket))
            serve(socket);
        close(socket);
    }
}
