/* SPDX-License-Identifier: MIT */
/* The table of sets, and its indices by the names that they declare. */
#include "daemon/declared/set.h"

#include "daemon/device/device.h"
#include "protocol/value.h"

#include <string.h>

#define SET_FAILURE(X) X(STRING, set, "Name of the set")
RD_RESULT(set_failure, SET_FAILURE);

const struct rd_event_type rd_set_failed_event = {
    "set_failed", "A set has a fault, or the daemon could not apply it", LOG_ERR,
    set_failure_record};

/* An object's name -> GQueue of the sets that have an entry for it, linked through the entries. */
struct index {
    GHashTable *by_name;
    size_t link_offset;
};

static struct index in_force = {.link_offset = offsetof(struct rd_entry, in_force_link)};
static struct index wanted = {.link_offset = offsetof(struct rd_entry, wanted_link)};

static GTree *table(void)
{
    static GTree *by_name;

    if (!by_name)
        by_name = g_tree_new((GCompareFunc)strcmp);
    return by_name;
}

struct rd_set *rd_set_find(const char *name)
{
    return g_tree_lookup(table(), name);
}

struct rd_set *rd_set_named(const char *name)
{
    struct rd_set *set = rd_set_find(name);

    if (set)
        return set;
    set = g_new0(struct rd_set, 1);
    set->name = g_strdup(name);
    set->waiting_for = g_ptr_array_new_with_free_func(g_free);
    g_tree_insert(table(), set->name, set);
    return set;
}

void rd_set_drop_if_empty(struct rd_set *set)
{
    if (set->declaration || set->file || set->record_problem || set->applies.length)
        return;
    g_tree_remove(table(), set->name);
    g_ptr_array_unref(set->waiting_for);
    g_free(set->problem);
    g_free(set->name);
    g_free(set);
}

GPtrArray *rd_sets(void)
{
    GPtrArray *sets = g_ptr_array_new();

    for (GTreeNode *node = g_tree_node_first(table()); node; node = g_tree_node_next(node))
        g_ptr_array_add(sets, g_tree_node_value(node));
    return sets;
}

static void enter(struct index *index, struct rd_entry *entry, struct rd_set *set)
{
    GList *link = G_STRUCT_MEMBER_P(entry, index->link_offset);
    GQueue *sets = g_hash_table_lookup(index->by_name, entry->name);

    if (!sets) {
        sets = g_new0(GQueue, 1);
        g_hash_table_insert(index->by_name, g_strdup(entry->name), sets);
    }
    link->data = set;
    g_queue_push_tail_link(sets, link);
}

static void leave(struct index *index, struct rd_entry *entry)
{
    GQueue *sets = g_hash_table_lookup(index->by_name, entry->name);

    g_queue_unlink(sets, G_STRUCT_MEMBER_P(entry, index->link_offset));
    if (sets->length == 0)
        g_hash_table_remove(index->by_name, entry->name);
}

static void replace(struct index *index, struct rd_set *set, struct rd_declaration **slot,
                    struct rd_declaration *declaration)
{
    struct rd_declaration *old = *slot;

    if (!index->by_name)
        index->by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    for (size_t i = 0; i < rd_declaration_size(old); i++)
        leave(index, old->entries->pdata[i]);
    for (size_t i = 0; i < rd_declaration_size(declaration); i++)
        enter(index, declaration->entries->pdata[i], set);
    *slot = rd_declaration_ref(declaration);
    rd_declaration_unref(old);
}

void rd_set_put_in_force(struct rd_set *set, struct rd_declaration *declaration)
{
    replace(&in_force, set, &set->declaration, declaration);
}

void rd_set_want(struct rd_set *set, struct rd_declaration *declaration)
{
    replace(&wanted, set, &set->wanted, declaration);
}

/* With `alike`, only a set that says the same of the name. */
static const struct rd_set *find_other(const struct index *index, const char *name,
                                       const struct rd_set *except, const struct rd_entry *alike)
{
    const GQueue *sets = index->by_name ? g_hash_table_lookup(index->by_name, name) : NULL;

    for (const GList *link = sets ? sets->head : NULL; link; link = link->next) {
        const struct rd_set *set = link->data;

        if (set != except &&
            (!alike || rd_declares_alike(index == &wanted ? set->wanted : set->declaration, alike)))
            return set;
    }
    return NULL;
}

const struct rd_set *rd_set_declaring(const char *name, const struct rd_set *except)
{
    return find_other(&in_force, name, except, NULL);
}

bool rd_name_is_expected(const char *name, const struct rd_set *except)
{
    return find_other(&wanted, name, except, NULL) || rd_set_declaring(name, except);
}

bool rd_entry_is_shared(const struct rd_entry *entry, const struct rd_set *except)
{
    return find_other(&in_force, entry->name, except, entry) ||
           find_other(&wanted, entry->name, except, entry);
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
    RD_EACH_ENTRY (entry, set->declaration) {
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

void rd_set_announce_failure(const struct rd_set *set, const char *problem)
{
    struct rd_event event = {.type = &rd_set_failed_event,
                             .owner = rd_declaring_user(),
                             .details = &(struct set_failure){.set = set->name}};

    rd_event_emit(&event, "Set \"%s\" failed: %s", set->name, problem);
}

GPtrArray *rd_failed_sets(void)
{
    GPtrArray *sets = g_ptr_array_new();

    for (GTreeNode *node = g_tree_node_first(table()); node; node = g_tree_node_next(node)) {
        if (rd_set_problem(g_tree_node_value(node)))
            g_ptr_array_add(sets, g_tree_node_value(node));
    }
    return sets;
}

static bool is_folder_sound;

void rd_sets_note_folder(bool is_sound)
{
    is_folder_sound = is_sound;
}

bool rd_sets_are_all_known(void)
{
    g_autoptr(GPtrArray) sets = rd_sets();

    RD_EACH_IN (rd_set, set, sets) {
        if (set->record_problem || (set->problem && !set->declaration))
            return false;
    }
    return is_folder_sound;
}
