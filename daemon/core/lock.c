/* SPDX-License-Identifier: MIT */
/* Locks, and the fair queue of their waiters. */
#include "daemon/core/lock.h"

#include "daemon/base/thread.h"

struct rd_lock *rd_lock_new(struct rd_lock *outer)
{
    struct rd_lock *lock = g_rc_box_new0(struct rd_lock);

    lock->outer = outer ? rd_lock_ref(outer) : NULL;
    return lock;
}

struct rd_lock *rd_lock_ref(struct rd_lock *lock)
{
    return g_rc_box_acquire(lock);
}

static void clear(void *data)
{
    struct rd_lock *lock = data;

    g_clear_pointer(&lock->outer, rd_lock_unref);
    if (lock->context)
        lock->free_context(lock->context);
}

void rd_lock_unref(struct rd_lock *lock)
{
    g_rc_box_release_full(lock, clear);
}

bool rd_lock_try(struct rd_lock *lock, const void *holder)
{
    rd_assert_on_loop();
    if (lock->holder)
        return false;
    lock->holder = holder;
    rd_lock_ref(lock);
    return true;
}

static struct rd_waiter *waiter_at(const GList *link)
{
    return link->data;
}

void rd_lock_release(struct rd_lock *lock)
{
    rd_assert_on_loop();
    GList *link = g_queue_pop_head_link(&lock->waiters);
    struct rd_waiter *next = link ? waiter_at(link) : NULL;

    lock->is_hung = false;
    lock->holder = next ? next->holder : NULL;
    if (!next)
        return rd_lock_unref(lock);
    /* The lock is never free in between, so no newcomer can take it. */
    lock->round = next->round;
    next->wake(next);
}

void rd_lock_wait(struct rd_lock *lock, struct rd_waiter *waiter)
{
    rd_assert_on_loop();
    GList *own = lock->waiters.tail, *before = own;

    while (own && waiter_at(own)->user != waiter->user)
        own = own->prev;
    waiter->round = (own ? waiter_at(own)->round : lock->round) + 1;
    while (before && waiter_at(before)->round > waiter->round)
        before = before->prev;
    waiter->link = (GList){.data = waiter};
    g_queue_insert_after_link(&lock->waiters, before, &waiter->link);
}

void rd_lock_mark_hung(struct rd_lock *lock)
{
    GQueue waiters = lock->waiters;

    lock->is_hung = true;
    g_queue_init(&lock->waiters);
    for (GList *link; (link = g_queue_pop_head_link(&waiters));) {
        if (waiter_at(link)->outwaits_hang)
            g_queue_push_tail_link(&lock->waiters, link);
        else
            waiter_at(link)->wake(waiter_at(link));
    }
}
