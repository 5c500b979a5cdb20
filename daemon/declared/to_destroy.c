/* SPDX-License-Identifier: MIT */
/* What has to be destroyed, in which order, and what may not be. */
#include "daemon/declared/to_destroy.h"

#include <json.h>

#define MAX_USERS_NAMED 5

struct search {
    struct rd_difference *difference;
    GHashTable *changes; /* rd_object -> the rd_change that has it as `old` */
    GHashTable *listed;  /* the changes that are in to_destroy already */
    struct rd_error *error;
};

static bool takes_old(const struct rd_change *change)
{
    return change && (change->shown.action == RD_REPLACE || change->shown.action == RD_DESTROY);
}

static struct rd_change *mark_to_destroy(struct search *search, struct rd_object *object)
{
    struct rd_change *change = g_hash_table_lookup(search->changes, object);

    if (takes_old(change))
        return change;
    change = rd_difference_add(search->difference, RD_DESTROY, NULL, object);
    g_hash_table_insert(search->changes, object, change);
    return change;
}

static void mark_dropped(struct search *search)
{
    const struct rd_difference *difference = search->difference;
    const struct rd_declaration *previous = difference->set->declaration;

    for (size_t i = rd_declaration_size(previous); i-- > 0;) {
        const struct rd_entry *entry = previous->entries->pdata[i];
        struct rd_object *object = rd_declared_object(entry->name);

        if (object && object->kind == entry->kind && object->phase == RD_LIVE && !object->session &&
            !rd_declaration_find(difference->declaration, entry->name) &&
            !rd_entry_is_shared(entry, difference->set))
            mark_to_destroy(search, object);
    }
    for (guint i = 0; difference->strays && i < difference->strays->len; i++) {
        struct rd_object *stray = difference->strays->pdata[i];

        if (stray->phase == RD_LIVE && !g_hash_table_contains(search->changes, stray))
            mark_to_destroy(search, stray);
    }
}

/* Whether the edge will still be there when the creates and modifies are done. */
static bool lasts(const struct search *search, const struct rd_edge *edge)
{
    const struct rd_change *change = g_hash_table_lookup(search->changes, edge->user);

    if (change && change->shown.action == RD_MODIFY &&
        json_object_object_get_ex(change->modification, edge->label, NULL))
        return false;
    return edge->user->phase == RD_LIVE;
}

static int blame(const struct search *search, const struct rd_change *change)
{
    return change->entry ? rd_entry_blame(change->entry, search->error) : -search->error->number;
}

/* The subject of a sentence, which blame() may put the entry's name before. */
static char *subject_of(const struct rd_change *change)
{
    if (change->entry)
        return g_strdup_printf("It must be replaced, because %s, but it", change->shown.reason);
    return g_strdup_printf("%s \"%s\" must be destroyed, but it", change->shown.kind,
                           rd_format_declared(change->old));
}

static int refuse_busy(const struct search *search, const struct rd_change *change,
                       const GPtrArray *others)
{
    g_autofree char *subject = subject_of(change);
    g_autoptr(GString) names = g_string_new(NULL);
    struct rd_error_data *data = &search->error->data;

    for (guint i = 0; i < MIN(others->len, MAX_USERS_NAMED); i++) {
        const struct rd_object *user = others->pdata[i];

        g_string_append_printf(names, "%s%s", i ? ", " : "", user->id);
        if (user->name)
            g_string_append_printf(names, " (%s)", rd_format_declared(user));
    }
    if (others->len > MAX_USERS_NAMED)
        g_string_append_printf(names, " and %u more", others->len - MAX_USERS_NAMED);
    rd_fail(search->error, EBUSY, "%s is in use by %s.", subject, names->str);
    rd_error_hint(search->error, "Move or destroy those first, or force it, which destroys them.");
    data->has_users = true;
    RD_LIST_ALLOCATE(data->users, others->len);
    for (guint i = 0; i < others->len; i++)
        data->users.items[i] = g_strdup(((struct rd_object *)others->pdata[i])->id);
    return blame(search, change);
}

static bool is_stray(const struct search *search, const struct rd_object *object)
{
    const GPtrArray *strays = search->difference->strays;

    return strays && g_ptr_array_find((GPtrArray *)strays, object, NULL);
}

static int check_unforced(const struct search *search, const struct rd_change *change)
{
    g_autoptr(GPtrArray) others = g_ptr_array_new();
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

    if (change->old->kind->lender && !is_stray(search, change->old)) {
        g_autofree char *subject = subject_of(change);

        rd_fail(search->error, EBUSY, "%s holds data, which would be lost.", subject);
        rd_error_hint(search->error, "If that is what you want, force it.");
        return blame(search, change);
    }
    for (const GList *link = change->old->users.head; link; link = link->next) {
        const struct rd_edge *edge = link->data;

        if (lasts(search, edge) && !takes_old(g_hash_table_lookup(search->changes, edge->user)) &&
            g_hash_table_add(seen, edge->user))
            g_ptr_array_add(others, edge->user);
    }
    return others->len > 0 ? refuse_busy(search, change, others) : 0;
}

static int add_with_users(struct search *search, struct rd_change *change)
{
    if (!g_hash_table_add(search->listed, change))
        return 0;

    int r = search->difference->force ? 0 : check_unforced(search, change);

    for (const GList *link = change->old->users.tail; r == 0 && link; link = link->prev) {
        const struct rd_edge *edge = link->data;

        if (!lasts(search, edge))
            continue;

        bool is_bystander = !takes_old(g_hash_table_lookup(search->changes, edge->user));
        struct rd_change *user = mark_to_destroy(search, edge->user);

        if (is_bystander)
            user->shown.reason = g_strdup_printf("it uses %s", rd_format_declared(change->old));
        r = add_with_users(search, user);
    }
    g_ptr_array_add(search->difference->to_destroy, change);
    return r;
}

int rd_find_to_destroy(struct rd_difference *difference, struct rd_error *error)
{
    g_autoptr(GHashTable) changes = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) listed = g_hash_table_new(NULL, NULL);
    struct search search = {difference, changes, listed, error};
    int r = 0;

    RD_EACH_IN (rd_change, change, difference->changes) {
        if (change->old)
            g_hash_table_insert(changes, change->old, change);
    }
    mark_dropped(&search);
    for (guint i = 0; r == 0 && i < difference->changes->len; i++) {
        struct rd_change *change = difference->changes->pdata[i];

        if (takes_old(change) && !rd_is_destroy_deferred(change->old))
            r = add_with_users(&search, change);
    }
    return r;
}
