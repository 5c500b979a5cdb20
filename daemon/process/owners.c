/* SPDX-License-Identifier: MIT */
/*
 * The kernel names the thread that made an entry, and nobody once that thread has ended. Such an
 * entry goes to the process that claims it, or else to the only one that uses its context.
 */
#include "daemon/process/owners.h"

#include "daemon/process/procfs.h"
#include "protocol/value.h"

#include <unistd.h>

struct search {
    GPtrArray *processes;
    GHashTable *by_thread;     /* thread or process id -> rd_process, or NULL if it has ended */
    GHashTable *context_of_pd; /* number -> number */
    GHashTable *users;         /* context's number -> rd_process, or NULL if it has several */
    pid_t daemon;
};

static void free_process(void *data)
{
    struct rd_process *process = data;

    rd_value_clear(rd_affected_process_record(), &process->identity);
    for (int type = 0; type < RD_TRACKED_TYPES; type++)
        g_ptr_array_unref(process->tracked[type]);
    g_clear_pointer(&process->counters, g_hash_table_unref);
    g_free(process);
}

static struct rd_process *add_process(struct search *search, pid_t pid)
{
    struct rd_process *process = g_new0(struct rd_process, 1);

    rd_process_identify(pid, &process->identity);
    for (int type = 0; type < RD_TRACKED_TYPES; type++)
        process->tracked[type] = g_ptr_array_new();
    g_ptr_array_add(search->processes, process);
    g_hash_table_insert(search->by_thread, GINT_TO_POINTER(pid), process);
    return process;
}

static struct rd_process *process_of(struct search *search, pid_t thread)
{
    void *process = NULL;

    if (!thread ||
        g_hash_table_lookup_extended(search->by_thread, GINT_TO_POINTER(thread), NULL, &process))
        return process;

    pid_t pid = rd_process_of_thread(thread);

    process = g_hash_table_lookup(search->by_thread, GINT_TO_POINTER(pid));
    if (pid && !process)
        process = add_process(search, pid);
    g_hash_table_insert(search->by_thread, GINT_TO_POINTER(thread), process);
    return process;
}

/* False if the kernel does not tell. */
static bool find_context(const struct search *search, const struct rd_tracked *item, void **number)
{
    *number = GUINT_TO_POINTER(item->context);
    return item->context != RD_NO_ID ||
           g_hash_table_lookup_extended(search->context_of_pd, GUINT_TO_POINTER(item->pd), NULL,
                                        number);
}

/* The daemon opens a region's context for its attachers, so it counts only where it is alone. */
static void note_user(const struct search *search, const struct rd_tracked *item)
{
    struct rd_process *user;
    void *context;

    if (!item->owner || !find_context(search, item, &context))
        return;
    if (!g_hash_table_lookup_extended(search->users, context, NULL, (void **)&user) ||
        (user && (pid_t)user->identity.pid == search->daemon))
        g_hash_table_insert(search->users, context, item->owner);
    else if (user != item->owner && (pid_t)item->owner->identity.pid != search->daemon)
        g_hash_table_insert(search->users, context, NULL);
}

static void find_direct_owners(struct search *search, struct rd_dump *dump, GHashTable *claims)
{
    for (int type = 0; type < RD_TRACKED_COUNTER; type++) {
        RD_EACH_TRACKED (item, dump->lists[type]) {
            item->owner = process_of(search, item->thread);
            if (!item->owner && !item->is_kernels && type == RD_TRACKED_QP && claims)
                item->owner = process_of(search, GPOINTER_TO_INT(g_hash_table_lookup(
                                                     claims, GUINT_TO_POINTER(item->qp_num))));
            note_user(search, item);
        }
    }
}

static void find_owners_by_context(const struct search *search, struct rd_dump *dump)
{
    void *context;

    for (int type = 0; type < RD_TRACKED_COUNTER; type++) {
        RD_EACH_TRACKED (item, dump->lists[type]) {
            if (!item->owner && !item->is_kernels && find_context(search, item, &context))
                item->owner = g_hash_table_lookup(search->users, context);
        }
    }
}

static int compare_pids(const void *first, const void *second)
{
    return (int)(*(struct rd_process *const *)first)->identity.pid -
           (int)(*(struct rd_process *const *)second)->identity.pid;
}

GPtrArray *rd_owners_find(struct rd_dump *dump, GHashTable *claims)
{
    g_autoptr(GHashTable) by_thread = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) context_of_pd = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) users = g_hash_table_new(NULL, NULL);
    struct search search = {g_ptr_array_new_with_free_func(free_process), by_thread, context_of_pd,
                            users, getpid()};

    RD_EACH_TRACKED (pd, dump->lists[RD_TRACKED_PD]) {
        if (pd->context != RD_NO_ID)
            g_hash_table_insert(context_of_pd, GUINT_TO_POINTER(pd->pd),
                                GUINT_TO_POINTER(pd->context));
    }
    find_direct_owners(&search, dump, claims);
    find_owners_by_context(&search, dump);
    g_ptr_array_sort(search.processes, compare_pids);
    return search.processes;
}
