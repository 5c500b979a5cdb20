/* SPDX-License-Identifier: MIT */
/* The service manager's descriptor store. */
#include "daemon/fd_store.h"

#include "daemon/log.h"
#include "daemon/settings.h"

#include <pthread.h>
#include <string.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

/* Tells stored descriptors from sockets, which are passed the same way. */
#define MARK "kept-"
#define FLUSH_PATIENCE_US (5 * G_USEC_PER_SEC)

struct entry {
    size_t count;
    GSList *inherited; /* the descriptors that nobody has taken */
};

static size_t capacity;

/* `lock` guards the next two. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static GHashTable *entries;
static size_t used;

static GHashTable *the_entries(void)
{
    if (!entries)
        entries = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return entries;
}

static struct entry *count_in(const char *name, size_t count)
{
    struct entry *entry = g_hash_table_lookup(the_entries(), name);

    if (!entry) {
        entry = g_new0(struct entry, 1);
        g_hash_table_insert(entries, g_strdup(name), entry);
    }
    entry->count += count;
    used += count;
    return entry;
}

bool rd_fd_store_inherit(const char *passed_name, int fd)
{
    if (!g_str_has_prefix(passed_name, MARK))
        return false;

    struct entry *entry = count_in(passed_name + strlen(MARK), 1);

    entry->inherited = g_slist_prepend(entry->inherited, GINT_TO_POINTER(fd));
    return true;
}

void rd_fd_store_open(void)
{
    const char *announced = g_getenv("FDSTORE"); /* systemd 254 and later */

    if (g_getenv("NOTIFY_SOCKET"))
        capacity = announced ? g_ascii_strtoull(announced, NULL, 10) : rd_settings()->fd_store_size;
}

bool rd_fd_store_is_open(void)
{
    return capacity > 0;
}

static int check_room(size_t count, struct rd_error *error)
{
    if (!rd_fd_store_is_open() || used + count <= capacity)
        return 0;
    rd_fail(error, ENOSPC,
            "systemd's descriptor store has room for %zu descriptors; %zu are in use, and %zu more "
            "are needed.",
            capacity, used, count);
    rd_error_hint(error, "Raise FileDescriptorStoreMax= in the unit and, before systemd 254, "
                         "fd_store_size in the daemon's settings.");
    return rd_error_limit(error, "FileDescriptorStoreMax");
}

int rd_fd_store_check_room(size_t count, struct rd_error *error)
{
    pthread_mutex_lock(&lock);

    int r = check_room(count, error);

    pthread_mutex_unlock(&lock);
    return r;
}

int rd_fd_store_put(const char *name, const int *fds, size_t count, struct rd_error *error)
{
    if (!rd_fd_store_is_open())
        return 0;
    pthread_mutex_lock(&lock);

    int r = check_room(count, error);

    if (r == 0)
        count_in(name, count);
    pthread_mutex_unlock(&lock);
    if (r < 0)
        return r;

    /* Without FDPOLL=0, a pipe would be thrown out just when it has something to tell. */
    g_autofree char *message = g_strdup_printf("FDSTORE=1\nFDPOLL=0\nFDNAME=" MARK "%s", name);

    r = sd_pid_notify_with_fds(0, false, message, fds, count);
    if (r >= 0)
        return 0;
    rd_fd_store_remove(name);
    return rd_fail(error, -r, "Descriptors cannot be handed to systemd: %s.", g_strerror(-r));
}

void rd_fd_store_flush(void)
{
    /* What is queued is read even after a crash, so a slow manager is no reason to fail. */
    int r = rd_fd_store_is_open() ? sd_notify_barrier(false, FLUSH_PATIENCE_US) : 0;

    if (r < 0)
        rd_log(LOG_WARNING, "systemd has not confirmed the stored descriptors: %s.",
               g_strerror(-r));
}

GPtrArray *rd_fd_store_list(const char *prefix)
{
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    GHashTableIter all;
    void *name;

    pthread_mutex_lock(&lock);
    g_hash_table_iter_init(&all, the_entries());
    while (g_hash_table_iter_next(&all, &name, NULL)) {
        if (g_str_has_prefix(name, prefix))
            g_ptr_array_add(names, g_strdup(name));
    }
    pthread_mutex_unlock(&lock);
    return names;
}

int rd_fd_store_take(const char *name)
{
    int fd = -1;

    pthread_mutex_lock(&lock);

    struct entry *entry = g_hash_table_lookup(the_entries(), name);

    if (entry && entry->inherited) {
        fd = GPOINTER_TO_INT(entry->inherited->data);
        entry->inherited = g_slist_delete_link(entry->inherited, entry->inherited);
    }
    pthread_mutex_unlock(&lock);
    return fd;
}

static void close_inherited(void *fd)
{
    close(GPOINTER_TO_INT(fd));
}

void rd_fd_store_remove(const char *name)
{
    pthread_mutex_lock(&lock);

    g_autofree struct entry *entry = g_hash_table_lookup(the_entries(), name);

    g_hash_table_remove(entries, name);
    pthread_mutex_unlock(&lock);
    if (!entry)
        return;
    sd_notifyf(false, "FDSTOREREMOVE=1\nFDNAME=" MARK "%s", name);
    g_slist_free_full(entry->inherited, close_inherited);

    /* Only now, or another thread's descriptors could reach a store that is still full. */
    pthread_mutex_lock(&lock);
    used -= entry->count;
    pthread_mutex_unlock(&lock);
}
