/* SPDX-License-Identifier: MIT */
/*
 * rdmad-keeper as the holder of stored descriptors.
 *
 * The daemon has a copy of all that the keeper holds. If the keeper is restarted, it gets them
 * again, so regions are lost only if both are away at once.
 */
#include "daemon/base/fd_holder.h"
#include "daemon/base/fd_store.h"
#include "daemon/base/job.h"
#include "daemon/base/keeper_wire.h"
#include "daemon/base/log.h"
#include "daemon/base/loop.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>

#define ANSWER_TIMEOUT_S 10
#define START_TRIES 100
#define START_RETRY_US 100000
#define CHECK_INTERVAL_MS 1000

static struct sockaddr_un address;
static size_t capacity;
static atomic_bool is_complete; /* the keeper has all of `held` */

/* Guards the next two, and is held during each exchange with the keeper. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int keeper = -1;
static GHashTable *held; /* label -> keeper_message */

static void free_entry(void *entry)
{
    keeper_close_fds(entry);
    g_free(entry);
}

static GHashTable *new_entries(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_entry);
}

static void insert(GHashTable *entries, const struct keeper_message *message)
{
    struct keeper_message *entry = g_memdup2(message, sizeof(*message));

    g_hash_table_replace(entries, entry->text, entry);
}

static void disconnect(int r)
{
    if (atomic_exchange(&is_complete, false))
        rd_log(LOG_WARNING,
               "The keeper on %s is out of reach: %s. Until it is back, a restart loses every "
               "region.",
               address.sun_path, g_strerror(-r));
    if (keeper >= 0)
        close(atomic_exchange(&keeper, -1));
}

/* A keeper that refuses is treated as one that has gone, and so is asked again later. */
static void tell(const struct keeper_message *message)
{
    struct keeper_message answer = {0};
    int r = keeper < 0 ? -ENOTCONN : keeper_send(keeper, message);

    if (r == 0)
        r = keeper_receive(keeper, &answer);
    if (r < 0 || answer.letter != KEEPER_YES)
        disconnect(r < 0 ? r : -ENOSPC);
}

static int open_socket(void)
{
    const struct timeval timeout = {.tv_sec = ANSWER_TIMEOUT_S};

    keeper = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (keeper < 0 || setsockopt(keeper, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) < 0 ||
        setsockopt(keeper, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) < 0 ||
        connect(keeper, (struct sockaddr *)&address, sizeof(address)) < 0)
        return rd_errno();
    return keeper_trusts(keeper) ? 0 : -EPERM;
}

/* Connects, and fills `entries` with what the keeper holds. */
static int greet(GHashTable *entries, size_t *room)
{
    struct keeper_message message = {0};
    int r = open_socket();

    while (r == 0 && (r = keeper_receive(keeper, &message)) == 0 && message.letter == KEEPER_KEEP)
        insert(entries, &message);
    if (r == 0 && message.letter != KEEPER_READY)
        r = -EPROTO;
    if (r < 0)
        disconnect(r);
    *room = g_ascii_strtoull(message.text, NULL, 10);
    return r;
}

static void drop_if_stale(void *label, void *entry G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
    struct keeper_message message = keeper_message_of(KEEPER_DROP, label);

    if (!g_hash_table_contains(held, label))
        tell(&message);
}

static void store_again(void *label G_GNUC_UNUSED, void *entry, void *data G_GNUC_UNUSED)
{
    tell(entry);
}

static void reconnect(void)
{
    g_autoptr(GHashTable) theirs = new_entries();
    size_t room;

    if (greet(theirs, &room) < 0)
        return;
    g_hash_table_foreach(theirs, drop_if_stale, NULL);
    g_hash_table_foreach(held, store_again, NULL);
    is_complete = keeper >= 0;
    if (is_complete)
        rd_log(LOG_NOTICE, "The keeper is back, and holds every region again.");
}

static bool has_hung_up(void)
{
    return keeper < 0 || poll(&(struct pollfd){.fd = keeper}, 1, 0) > 0;
}

static struct event *timer;

static void repair(struct rd_job *job G_GNUC_UNUSED)
{
    pthread_mutex_lock(&lock);
    if (has_hung_up()) {
        disconnect(-ECONNRESET);
        reconnect();
    }
    pthread_mutex_unlock(&lock);
}

static void check_later(struct rd_job *job G_GNUC_UNUSED)
{
    rd_timer_start(timer, CHECK_INTERVAL_MS);
}

static void check(int fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
    static struct rd_job job;

    job = (struct rd_job){.run = repair, .done = check_later};
    if (has_hung_up())
        rd_job_start(&job);
    else
        check_later(&job);
}

static size_t get_capacity(void)
{
    return capacity;
}

static int copy_fds(const int *fds, size_t count, struct keeper_message *copy)
{
    g_assert(count <= KEEPER_MAX_FDS);
    for (copy->count = 0; copy->count < count; copy->count++) {
        copy->fds[copy->count] = fcntl(fds[copy->count], F_DUPFD_CLOEXEC, 0);
        if (copy->fds[copy->count] < 0) {
            int r = rd_errno();

            keeper_close_fds(copy);
            return r;
        }
    }
    return 0;
}

/* If the keeper is away, it gets them on reconnecting; until then is_present() is false. */
static int add(const char *label, const int *fds, size_t count, int64_t deadline G_GNUC_UNUSED)
{
    struct keeper_message message = keeper_message_of(KEEPER_KEEP, label);
    int r = copy_fds(fds, count, &message);

    if (r < 0)
        return r;
    pthread_mutex_lock(&lock);
    insert(held, &message);
    tell(&message);
    pthread_mutex_unlock(&lock);
    return 1;
}

static void remove_label(const char *label)
{
    struct keeper_message message = keeper_message_of(KEEPER_DROP, label);

    pthread_mutex_lock(&lock);
    tell(&message);
    g_hash_table_remove(held, label);
    pthread_mutex_unlock(&lock);
}

static bool is_present(void)
{
    return is_complete && !has_hung_up();
}

static const struct rd_fd_holder holder = {
    .capacity = get_capacity,
    .add = add,
    .remove = remove_label,
    .is_present = is_present,
    .room_hint = "Raise the limit on open files that rdmad-keeper starts with.",
    .drop_hint = "Check that rdmad-keeper is running.",
};

/* Retries, because the daemon and the keeper may be started at the same time, as in a pod. */
static int greet_patiently(void)
{
    int r = greet(held, &capacity);

    for (int tries = 1; (r == -ENOENT || r == -ECONNREFUSED) && tries < START_TRIES; tries++) {
        g_usleep(START_RETRY_US);
        r = greet(held, &capacity);
    }
    return r;
}

static int explain(int r, struct rd_error *error)
{
    if (r == -EAGAIN)
        return rd_fail(error, EBUSY,
                       "The keeper on %s does not answer. Is another daemon using it?",
                       address.sun_path);
    rd_fail(error, -r, "The keeper on %s cannot be used: %s.", address.sun_path, g_strerror(-r));
    return rd_error_hint(error, "Start \"rdmad-keeper --socket %s\" first, as the daemon's user.",
                         address.sun_path);
}

static int inherit(const struct keeper_message *entry)
{
    struct keeper_message copy;
    int r = copy_fds(entry->fds, entry->count, &copy);

    for (size_t i = 0; r == 0 && i < copy.count; i++) {
        if (!rd_fd_store_inherit(entry->text, copy.fds[i]))
            close(copy.fds[i]);
    }
    return r;
}

const struct rd_fd_holder *rd_keeper_connect(const char *path, struct rd_error *error)
{
    GHashTableIter entries;

    held = new_entries();

    int r = keeper_address(path, &address) ? greet_patiently() : -ENAMETOOLONG;

    g_hash_table_iter_init(&entries, held);
    for (void *entry; r == 0 && g_hash_table_iter_next(&entries, NULL, &entry);)
        r = inherit(entry);
    if (r < 0) {
        explain(r, error);
        return NULL;
    }
    is_complete = true;
    timer = rd_event_new(-1, 0, check, NULL);
    check_later(NULL);
    return &holder;
}
