/* SPDX-License-Identifier: MIT */
/*
 * The descriptor store's names and counts.
 *
 * The holder has little room for labels, so descriptors go to it as "#SLOT", and their name goes
 * into that row of the index. The row is written after they are sent and freed before they are
 * removed, so whatever a crash leaves half done shows as a slot without a name, which is let go.
 */
#include "daemon/base/fd_store.h"

#include "daemon/base/fd_holder.h"
#include "daemon/base/fd_index.h"
#include "daemon/base/log.h"
#include "daemon/base/quota.h"
#include "daemon/base/thread.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

#define MAX_DESCRIPTORS 16384
#define SLOT_MARK "#"
#define SLOT_LABEL_BYTES sizeof(SLOT_MARK G_STRINGIFY(MAX_DESCRIPTORS))
/* Release 0.1.0 had no index, and its labels are this and the name. They stay as they are. */
#define NAME_MARK "kept-"
#define NO_SLOT UINT32_MAX
/* The index, and what the holder needs. */
#define OWN_DESCRIPTORS (1 + RD_FD_HOLDER_SPARE)
#define CONFIRM_TIMEOUT_US (30 * G_TIME_SPAN_SECOND)

struct entry {
    char *name;
    char *label;
    uint32_t slot;
    size_t count;
    GSList *inherited; /* the descriptors that nobody has taken */
};

static const struct rd_fd_holder *holder;
static size_t holder_capacity;
static GHashTable *passed; /* label -> entry, until the store is open */

/* Guards the next four, and is held while the holder is told of a change, which can take long. */
static pthread_mutex_t change_lock = PTHREAD_MUTEX_INITIALIZER;
static int index_fd = -1; /* open only while a slot is taken */
static bool is_index_confirmed;
static bool is_slot_taken[MAX_DESCRIPTORS];
static size_t taken_slots;

/* Guards the next four, and is never held for long. To change them takes both locks. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static GTree *entries;     /* name -> entry */
static GTree *unconfirmed; /* those of `entries` that the holder has not confirmed */
static size_t used;
static size_t label_bytes;

static struct entry *new_entry(char *label)
{
    struct entry *entry = g_new0(struct entry, 1);

    entry->label = label;
    entry->slot = NO_SLOT;
    return entry;
}

static void close_inherited(void *fd)
{
    close(GPOINTER_TO_INT(fd));
}

static void free_entry(struct entry *entry)
{
    g_slist_free_full(entry->inherited, close_inherited);
    g_free(entry->name);
    g_free(entry->label);
    g_free(entry);
}

static int take_inherited(struct entry *entry)
{
    if (!entry || !entry->inherited)
        return -1;

    int fd = GPOINTER_TO_INT(entry->inherited->data);

    entry->inherited = g_slist_delete_link(entry->inherited, entry->inherited);
    return fd;
}

static char *slot_label(uint32_t slot)
{
    return g_strdup_printf(SLOT_MARK "%u", slot);
}

static size_t label_bytes_of(const struct entry *entry)
{
    return entry->count * (strlen(entry->label) + 1);
}

static void enter(struct entry *entry, const char *name, bool is_confirmed)
{
    entry->name = g_strdup(name);
    if (entry->slot != NO_SLOT) {
        is_slot_taken[entry->slot] = true;
        taken_slots++;
    }
    pthread_mutex_lock(&lock);
    g_tree_insert(entries, entry->name, entry);
    if (!is_confirmed)
        g_tree_insert(unconfirmed, entry->name, entry);
    used += entry->count;
    label_bytes += label_bytes_of(entry);
    pthread_mutex_unlock(&lock);
}

/* Takes the entry out of the tables, for the caller to free. NULL if there is none. */
static struct entry *withdraw(const char *name)
{
    pthread_mutex_lock(&lock);

    struct entry *entry = g_tree_lookup(entries, name);

    if (entry) {
        g_tree_remove(entries, name);
        g_tree_remove(unconfirmed, name);
        used -= entry->count;
        label_bytes -= label_bytes_of(entry);
    }
    pthread_mutex_unlock(&lock);
    if (entry && entry->slot != NO_SLOT) {
        is_slot_taken[entry->slot] = false;
        taken_slots--;
    }
    return entry;
}

/* Removes the index with its last row, so that the holder is left with nothing. */
static void drop_unused_index(void)
{
    if (taken_slots > 0 || index_fd < 0)
        return;
    holder->remove(RD_FD_INDEX_LABEL);
    close(index_fd);
    index_fd = -1;
    is_index_confirmed = false;
}

bool rd_fd_store_inherit(const char *label, int fd)
{
    if (!g_str_has_prefix(label, SLOT_MARK) && !g_str_has_prefix(label, NAME_MARK))
        return false;
    if (!passed)
        passed = g_hash_table_new(g_str_hash, g_str_equal);

    struct entry *entry = g_hash_table_lookup(passed, label);

    if (!entry) {
        entry = new_entry(g_strdup(label));
        g_hash_table_insert(passed, entry->label, entry);
    }
    entry->count++;
    entry->inherited = g_slist_prepend(entry->inherited, GINT_TO_POINTER(fd));
    return true;
}

static struct entry *claim_passed(const char *label)
{
    struct entry *entry = g_hash_table_lookup(passed, label);

    g_hash_table_remove(passed, label);
    return entry;
}

static void inherit_slot(uint32_t slot, const struct rd_fd_row *row)
{
    g_autofree char *label = slot_label(slot);
    struct entry *entry = claim_passed(label);
    bool is_back = entry != NULL;

    if (!is_back && !row->reports_loss) {
        rd_fd_index_write(index_fd, slot, "", false);
        return;
    }
    if (!is_back)
        entry = new_entry(g_steal_pointer(&label));
    entry->slot = slot;
    enter(entry, row->name, is_back);
}

static void inherit_slots(void)
{
    struct entry *index = claim_passed(RD_FD_INDEX_LABEL);
    struct rd_fd_row row;

    if (!index)
        return;
    index_fd = take_inherited(index);
    is_index_confirmed = true;
    free_entry(index);
    for (uint32_t slot = 0; slot < MAX_DESCRIPTORS && rd_fd_index_read(index_fd, slot, &row);
         slot++) {
        if (row.name[0])
            inherit_slot(slot, &row);
    }
}

static void inherit_unindexed(void *label, void *entry, void *unused G_GNUC_UNUSED)
{
    if (g_str_has_prefix(label, NAME_MARK))
        return enter(entry, (char *)label + strlen(NAME_MARK), true);
    holder->remove(label);
    free_entry(entry);
}

static const struct rd_fd_holder *choose_holder(const char *keeper, struct rd_error *error)
{
    if (!keeper)
        return &rd_systemd_holder;
    if (!passed)
        return rd_keeper_connect(keeper, error);
    rd_fail(error, EEXIST, "systemd holds regions, and --keeper would leave them behind.");
    rd_error_hint(error, "Destroy them first, or start without that option.");
    return NULL;
}

int rd_fd_store_open(const char *keeper, struct rd_error *error)
{
    holder = choose_holder(keeper, error);
    if (!holder)
        return -error->number;
    holder_capacity = holder->capacity();
    entries = g_tree_new((GCompareFunc)strcmp);
    unconfirmed = g_tree_new((GCompareFunc)strcmp);
    if (!passed)
        return 0;
    inherit_slots();
    g_hash_table_foreach(passed, inherit_unindexed, NULL);
    g_clear_pointer(&passed, g_hash_table_unref);
    drop_unused_index();
    return 0;
}

bool rd_fd_store_is_open(void)
{
    return holder_capacity > 0;
}

static size_t less(size_t amount, size_t taken)
{
    return amount - MIN(amount, taken);
}

/* How many descriptors callers can store. Long labels from release 0.1.0 lower the figure. */
static size_t capacity(size_t *in_use)
{
    pthread_mutex_lock(&lock);

    size_t by_labels = used + less(RD_FD_HOLDER_LABEL_BYTES, label_bytes) / SLOT_LABEL_BYTES;

    *in_use = used;
    pthread_mutex_unlock(&lock);
    return less(MIN(MIN(holder_capacity, MAX_DESCRIPTORS), by_labels), OWN_DESCRIPTORS);
}

struct rd_pool *rd_fd_store_pool(void)
{
    rd_assert_on_loop();
    static struct rd_pool pool = {.name = "the descriptor store", .limit = RD_FD_HOLDER_LIMIT};
    size_t in_use;

    rd_pool_divide(&pool, capacity(&in_use), 0);
    return &pool;
}

static int refuse_full(size_t count, struct rd_error *error)
{
    size_t in_use, room = capacity(&in_use);

    rd_fail(error, ENOSPC,
            "The descriptor store has room for %zu descriptors; %zu are in use, and %zu more are "
            "needed.",
            room, in_use, count);
    rd_error_hint(error, "%s",
                  room + OWN_DESCRIPTORS == holder_capacity && holder_capacity < MAX_DESCRIPTORS
                      ? holder->room_hint
                      : "No setting gives it more. Destroy regions, or end attachments.");
    return rd_error_limit(error, RD_FD_HOLDER_LIMIT);
}

int rd_fd_store_check_room(size_t count, struct rd_error *error)
{
    size_t in_use, room = capacity(&in_use);

    return !rd_fd_store_is_open() || in_use + count <= room ? 0 : refuse_full(count, error);
}

static int keep_index(int64_t deadline)
{
    int r = index_fd >= 0 ? index_fd : rd_fd_index_new();

    if (r < 0 || is_index_confirmed)
        return r;
    index_fd = r;
    r = holder->add(RD_FD_INDEX_LABEL, &index_fd, 1, deadline);
    is_index_confirmed = r > 0;
    return r;
}

/* At most once a minute, since any guest can cause it. */
static void warn_if_unconfirmed(const char *name, bool is_confirmed)
{
    static int64_t quiet_until;
    int64_t now = g_get_monotonic_time();

    if (is_confirmed || now < quiet_until)
        return;
    quiet_until = now + G_TIME_SPAN_MINUTE;
    rd_log(LOG_WARNING,
           "The descriptor store has not confirmed \"%s\", so a restart may lose it. %s", name,
           holder->drop_hint);
}

static bool has_unindexed_entries(void)
{
    return (size_t)g_tree_nnodes(entries) > taken_slots;
}

static int fill_slot(struct entry *entry, const char *name, const int *fds, bool reports_loss,
                     int64_t deadline)
{
    int held = keep_index(deadline);

    /* Without the index, the next run would get the unindexed entries and miss this loss. */
    if (held >= 0 && !is_index_confirmed && reports_loss && has_unindexed_entries())
        return -ENOSPC;
    if (held >= 0)
        held = holder->add(entry->label, fds, entry->count, deadline);

    int r = held < 0 ? held : rd_fd_index_write(index_fd, entry->slot, name, reports_loss);

    if (r < 0)
        return r;
    enter(entry, name, held && is_index_confirmed);
    warn_if_unconfirmed(name, held && is_index_confirmed);
    return 0;
}

static int add(const char *name, const int *fds, size_t count, bool reports_loss, int64_t deadline,
               struct rd_error *error)
{
    const bool *free_slot = memchr(is_slot_taken, false, sizeof(is_slot_taken));
    int r = free_slot ? rd_fd_store_check_room(count, error) : refuse_full(count, error);

    if (r < 0)
        return r;

    uint32_t slot = free_slot - is_slot_taken;
    struct entry *entry = new_entry(slot_label(slot));

    entry->slot = slot;
    entry->count = count;
    r = fill_slot(entry, name, fds, reports_loss, deadline);
    if (r == 0)
        return 0;
    holder->remove(entry->label);
    free_entry(entry);
    drop_unused_index();
    return rd_fail(error, -r, "Descriptors cannot be stored: %s.", g_strerror(-r));
}

static int put(const char *name, const int *fds, size_t count, bool reports_loss,
               struct rd_error *error)
{
    /* Counted from now, so that callers queued behind a stalled holder share one wait. */
    int64_t deadline = g_get_monotonic_time() + CONFIRM_TIMEOUT_US;

    if (!rd_fd_store_is_open())
        return 0;
    pthread_mutex_lock(&change_lock);

    int r = add(name, fds, count, reports_loss, deadline, error);

    pthread_mutex_unlock(&change_lock);
    return r;
}

int rd_fd_store_put(const char *name, const int *fds, size_t count, struct rd_error *error)
{
    rd_assert_on_worker();
    return put(name, fds, count, false, error);
}

int rd_fd_store_put_tracked(const char *name, const int *fds, size_t count, struct rd_error *error)
{
    return put(name, fds, count, true, error);
}

static bool starts_with(GTreeNode *node, const char *prefix)
{
    return node && g_str_has_prefix((const char *)g_tree_node_key(node), prefix);
}

bool rd_fd_store_is_confirmed(const char *prefix)
{
    pthread_mutex_lock(&lock);

    bool is_confirmed = !starts_with(g_tree_lower_bound(unconfirmed, prefix), prefix);

    pthread_mutex_unlock(&lock);
    return is_confirmed && (!holder->is_present || holder->is_present());
}

void rd_fd_store_flush(void)
{
    if (rd_fd_store_is_open() && holder->flush)
        holder->flush();
}

GPtrArray *rd_fd_store_list(const char *prefix)
{
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);

    pthread_mutex_lock(&lock);
    for (GTreeNode *node = g_tree_lower_bound(entries, prefix); starts_with(node, prefix);
         node = g_tree_node_next(node))
        g_ptr_array_add(names, g_strdup(g_tree_node_key(node)));
    pthread_mutex_unlock(&lock);
    return names;
}

int rd_fd_store_take(const char *name)
{
    pthread_mutex_lock(&lock);

    int fd = take_inherited(g_tree_lookup(entries, name));

    pthread_mutex_unlock(&lock);
    return fd;
}

void rd_fd_store_remove(const char *name)
{
    pthread_mutex_lock(&change_lock);

    struct entry *entry = withdraw(name);

    if (entry) {
        if (entry->slot != NO_SLOT)
            rd_fd_index_write(index_fd, entry->slot, "", false);
        holder->remove(entry->label);
        drop_unused_index();
    }
    pthread_mutex_unlock(&change_lock);
    g_clear_pointer(&entry, free_entry);
}
