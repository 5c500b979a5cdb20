/* SPDX-License-Identifier: MIT */
/* The table of sets. */
#include "daemon/declared/set.h"

#include "daemon/device/device.h"
#include "protocol/value.h"

#include <string.h>

static GSList *table; /* by name */

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct rd_set *)a)->name, ((const struct rd_set *)b)->name);
}

struct rd_set *rd_set_find(const char *name)
{
    GSList *link =
        g_slist_find_custom(table, &(struct rd_set){.name = (char *)name}, compare_names);

    return link ? link->data : NULL;
}

struct rd_set *rd_set_named(const char *name)
{
    struct rd_set *set = rd_set_find(name);

    if (set)
        return set;
    set = g_new0(struct rd_set, 1);
    set->name = g_strdup(name);
    set->waiting_for = g_ptr_array_new_with_free_func(g_free);
    table = g_slist_insert_sorted(table, set, compare_names);
    return set;
}

void rd_set_drop_if_empty(struct rd_set *set)
{
    if (set->declaration || set->file || set->record_problem || set->applies)
        return;
    table = g_slist_remove(table, set);
    g_ptr_array_unref(set->waiting_for);
    g_free(set->problem);
    g_free(set->name);
    g_free(set);
}

GPtrArray *rd_sets(void)
{
    GPtrArray *sets = g_ptr_array_new();

    for (GSList *link = table; link; link = link->next)
        g_ptr_array_add(sets, link->data);
    return sets;
}

const struct rd_set *rd_set_declaring(const char *name, const struct rd_set *except)
{
    for (GSList *link = table; link; link = link->next) {
        const struct rd_set *set = link->data;

        if (set != except && rd_declaration_find(set->declaration, name))
            return set;
    }
    return NULL;
}

bool rd_name_is_expected(const char *name, const struct rd_set *except)
{
    for (GSList *link = table; link; link = link->next) {
        const struct rd_set *set = link->data;

        if (set != except && rd_declaration_find(set->wanted, name))
            return true;
    }
    return rd_set_declaring(name, except) != NULL;
}

bool rd_entry_is_shared(const struct rd_entry *entry, const struct rd_set *except)
{
    for (GSList *link = table; link; link = link->next) {
        const struct rd_set *set = link->data;

        if (set != except &&
            (rd_declares_alike(set->declaration, entry) || rd_declares_alike(set->wanted, entry)))
            return true;
    }
    return false;
}

bool rd_set_is_abandoned(const struct rd_set *set)
{
    return set->is_from_file && !set->file;
}

struct rd_object *rd_entry_object(const struct rd_entry *entry)
{
    struct rd_object *object = rd_declared_object(entry->name);

    if (!object || object->kind != entry->kind || object->phase != RD_LIVE)
        return NULL;
    return rd_object_is_lost(object) ? NULL : object;
}

const char *rd_entry_absent_device(const struct rd_entry *entry)
{
    RD_EACH_FIELD (field, rd_kind_layout(entry->kind)->create) {
        if (field->type != RD_TYPE_DEVICE)
            continue;
        /* A list that is left out stands for all the devices there are. */
        if (!rd_field_given(field, entry->value) && field->is_list && !rd_usable_device_count())
            return "any device";
        if (!rd_field_given(field, entry->value))
            continue;

        void *slot = rd_field_slot(field, entry->value);
        struct rd_list list = field->is_list ? *(struct rd_list *)slot : (struct rd_list){slot, 1};

        for (size_t i = 0; i < list.count; i++) {
            const char *name = ((char **)list.items)[i];
            const struct rd_device *device = rd_device_find(name, NULL);

            if (!device || !device->is_usable)
                return name;
        }
    }
    return NULL;
}

bool rd_set_is_whole(const struct rd_set *set)
{
    for (size_t i = 0; i < rd_declaration_size(set->declaration); i++) {
        const struct rd_entry *entry = set->declaration->entries->pdata[i];

        if (!rd_entry_object(entry) || rd_entry_absent_device(entry))
            return false;
    }
    return true;
}

const char *rd_set_problem(const struct rd_set *set)
{
    if (set->file_problem)
        return set->file_problem;
    return set->problem || set->declaration ? set->problem : set->record_problem;
}
