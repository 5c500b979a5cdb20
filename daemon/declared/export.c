/* SPDX-License-Identifier: MIT */
/* Writing sets and undeclared objects as the entries that config.apply takes. */
#include "daemon/declared/export.h"

#include "daemon/device/device.h"
#include "protocol/encode.h"
#include "protocol/value.h"
#include "protocol/writer.h"

#include <string.h>

struct export
{
    GPtrArray *entries; /* JSON text */
    GHashTable *names;
};

static void write_member(GString *out, const char *key, const char *text)
{
    if (!text)
        return;
    rd_write_key(out, key);
    rd_write_string(out, text);
}

/* Leaves out what an entry means anyway when it says nothing: null, false, and no flags. */
static void write_params(GString *out, const struct rd_record *record, const void *params)
{
    struct rd_encoder encoder = {.out = out, .format_ref = rd_format_declared};

    RD_EACH_FIELD (field, record) {
        static const uint64_t zero;
        bool is_scalar = !field->is_list && field->type != RD_TYPE_STRUCT;
        bool is_zero = is_scalar && field->size <= sizeof(zero) &&
                       memcmp(rd_field_slot(field, params), &zero, field->size) == 0;
        bool is_implied = is_zero && field->always && !field->required && !field->initial;

        if (!rd_field_readable(field) || !rd_field_given(field, params) || is_implied)
            continue;
        rd_write_key(out, field->name);
        rd_encode_field(&encoder, field, params);
    }
}

static void add(struct export *export, const struct rd_kind *kind, const char *name,
                const char *device, const char *context, const void *params)
{
    GString *out = g_string_new(NULL);

    rd_write_open(out, '{');
    write_member(out, "kind", kind->name);
    write_member(out, "name", name);
    write_member(out, "device", device);
    write_member(out, "context", context);
    write_params(out, kind->params(), params);
    rd_write_close(out, '}');
    g_ptr_array_add(export->entries, g_string_free(out, FALSE));
    g_hash_table_add(export->names, (char *)name);
}

/* With the object's present parameters if it exists, and with the place that the entry names. */
static void add_entry(struct export *export, const struct rd_entry *entry)
{
    const struct rd_creation *creation = rd_entry_creation(entry);
    const struct rd_object *object = rd_entry_object(entry);

    if (g_hash_table_contains(export->names, entry->name))
        return;
    rd_entry_point_at_stand_ins(entry);
    add(export, entry->kind, entry->name, creation->device,
        creation->context ? creation->context->name : NULL,
        object ? object->shown_params : entry->value);
}

static void add_set(struct export *export, const struct rd_set *set)
{
    for (size_t i = 0; i < rd_declaration_size(set->declaration); i++)
        add_entry(export, set->declaration->entries->pdata[i]);
}

static bool can_be_declared(const struct export *export, const struct rd_object *object)
{
    if (object->owner != rd_declaring_user() || !object->name || object->session ||
        object->phase != RD_LIVE || rd_object_is_lost(object) ||
        rd_undeclarable_field(object->kind->params(), object->shown_params))
        return false;
    for (const GSList *link = object->uses; link; link = link->next) {
        const struct rd_object *used = ((struct rd_edge *)link->data)->used;
        bool is_default_context = used->kind->opens_context && used->context->is_default;

        if (!is_default_context && !(used->owner == object->owner && used->name &&
                                     g_hash_table_contains(export->names, used->name)))
            return false;
    }
    return true;
}

static bool is_placed_by_params(const struct rd_object *object)
{
    RD_EACH_FIELD (field, object->kind->params()) {
        if (field->type == RD_TYPE_REF && !field->foreign &&
            rd_field_given(field, object->shown_params))
            return true;
    }
    return !rd_record_find(rd_kind_layout(object->kind)->create, "device");
}

static void add_undeclared(struct export *export, const struct rd_object *object)
{
    const struct rd_context *context = object->context;
    bool needs_place = !is_placed_by_params(object);
    bool is_by_device = !context || context->is_default || object->kind->opens_context;

    /* A region may have a context on each of several devices. */
    if (context && context->lender &&
        rd_record_find(rd_kind_layout(object->kind)->create, "device"))
        needs_place = is_by_device = true;
    add(export, object->kind, object->name,
        needs_place && is_by_device ? context->device->name : NULL,
        needs_place && !is_by_device ? context->object->name : NULL, object->shown_params);
}

/* Returns the set if the result is exactly one set, and otherwise NULL. */
static const struct rd_set *add_everything(struct export *export)
{
    g_autoptr(GPtrArray) sets = rd_sets();

    for (guint i = 0; i < sets->len; i++)
        add_set(export, sets->pdata[i]);

    guint declared = export->entries->len;

    for (GTreeNode *node = rd_objects_after(NULL, 0); node; node = g_tree_node_next(node)) {
        const struct rd_object *object = g_tree_node_value(node);

        if (can_be_declared(export, object) && !g_hash_table_contains(export->names, object->name))
            add_undeclared(export, object);
    }
    return sets->len == 1 && export->entries->len == declared ? sets->pdata[0] : NULL;
}

void rd_export(const struct rd_set *set, struct rd_exported *exported)
{
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    struct export export = {g_ptr_array_new(), names};

    if (set)
        add_set(&export, set);
    else
        set = add_everything(&export);
    exported->version = RD_SET_FORMAT;
    exported->name = set ? g_strdup(set->name) : NULL;
    exported->objects.count = export.entries->len;
    exported->objects.items = (char **)g_ptr_array_free(export.entries, FALSE);
}
