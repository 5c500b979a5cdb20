/* SPDX-License-Identifier: MIT */
/* The table of claimed names, with the holders and waiters of each. */
#include "daemon/declared/claims.h"

struct lock {
    GQueue holders, waiters; /* claim */
};

struct claim {
    struct rd_claims *owner;
    bool is_exclusive;
    bool is_held;
    struct lock *lock;
    GList link;
};

/* Name -> lock, for as long as it is claimed. */
static GHashTable *locks;

void rd_claims_add(struct rd_claims *claims, const char *name, bool is_exclusive)
{
    if (!claims->by_name)
        claims->by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);

    struct claim *claim = g_hash_table_lookup(claims->by_name, name);

    if (!claim) {
        claim = g_new(struct claim, 1);
        *claim = (struct claim){.owner = claims, .link.data = claim};
        g_hash_table_insert(claims->by_name, g_strdup(name), claim);
    }
    claim->is_exclusive |= is_exclusive;
}

static void copy(void *name, void *claim, void *claims)
{
    rd_claims_add(claims, name, ((struct claim *)claim)->is_exclusive);
}

void rd_claims_add_all(struct rd_claims *claims, const struct rd_claims *other)
{
    g_hash_table_foreach(other->by_name, copy, claims);
}

static void grant(struct lock *lock)
{
    for (struct claim *next; (next = g_queue_peek_head(&lock->waiters));) {
        const struct claim *holder = g_queue_peek_head(&lock->holders);

        if (holder && (holder->is_exclusive || next->is_exclusive))
            return;
        g_queue_push_tail_link(&lock->holders, g_queue_pop_head_link(&lock->waiters));
        next->is_held = true;
        if (--next->owner->missing == 0)
            next->owner->granted(next->owner);
    }
}

static void ask(void *name, void *value, void *data G_GNUC_UNUSED)
{
    struct claim *claim = value;

    claim->lock = g_hash_table_lookup(locks, name);
    if (!claim->lock) {
        claim->lock = g_new0(struct lock, 1);
        g_hash_table_insert(locks, g_strdup(name), claim->lock);
    }
    g_queue_push_tail_link(&claim->lock->waiters, &claim->link);
    grant(claim->lock);
}

void rd_claims_ask(struct rd_claims *claims)
{
    if (!locks)
        locks = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    claims->missing = g_hash_table_size(claims->by_name);
    g_hash_table_foreach(claims->by_name, ask, NULL);
}

static gboolean is_stuck(void *name G_GNUC_UNUSED, void *value, void *data G_GNUC_UNUSED)
{
    const struct claim *claim = value;

    for (const GList *link = claim->lock->holders.head; link && !claim->is_held;
         link = link->next) {
        if (((struct claim *)link->data)->owner->is_overdue)
            return true;
    }
    return false;
}

bool rd_claims_are_stuck(const struct rd_claims *claims)
{
    return g_hash_table_find(claims->by_name, is_stuck, NULL) != NULL;
}

static void release(void *name, void *value, void *data G_GNUC_UNUSED)
{
    struct claim *claim = value;
    struct lock *lock = claim->lock;

    g_queue_unlink(claim->is_held ? &lock->holders : &lock->waiters, &claim->link);
    grant(lock);
    if (lock->holders.length == 0)
        g_hash_table_remove(locks, name);
}

void rd_claims_release(struct rd_claims *claims)
{
    g_hash_table_foreach(claims->by_name, release, NULL);
    g_clear_pointer(&claims->by_name, g_hash_table_unref);
}
