/* SPDX-License-Identifier: MIT */
/* Declarations and their entries: lookups, comparison and reference counts. */
#include "daemon/declared/declaration.h"

#include "protocol/value.h"

#include <json.h>
#include <string.h>
#include <unistd.h>

struct rd_user *rd_declaring_user(void)
{
    return rd_user_of(geteuid(), false);
}

struct rd_object *rd_declared_object(const char *name)
{
    return g_hash_table_lookup(rd_declaring_user()->names, name);
}

const char *rd_format_declared(const struct rd_object *object)
{
    static char *path;

    if (!object->name)
        return object->id;
    if (!object->owner || object->owner == rd_declaring_user())
        return object->name;
    g_free(path);
    path = g_strconcat(object->owner->name, "/", object->name, NULL);
    return path;
}

GArray *rd_faults_new(void)
{
    GArray *faults = g_array_new(FALSE, FALSE, sizeof(struct rd_error));

    g_array_set_clear_func(faults, (GDestroyNotify)rd_error_clear);
    return faults;
}

int rd_entry_blame(const struct rd_entry *entry, struct rd_error *error)
{
    const char *inner = error->data.field;
    g_autofree char *field =
        g_strdup_printf("objects[%zu]%s%s", entry->index, inner ? "." : "", inner ? inner : "");
    g_autofree char *message = error->message;

    if (entry->name)
        error->message = g_strdup_printf(
            "%s \"%.128s\": %s", entry->kind ? entry->kind->name : "Object", entry->name, message);
    else
        error->message = g_strdup_printf("objects[%zu]: %s", entry->index, message);
    return rd_error_field(error, field);
}

const struct rd_field *rd_undeclarable_field(const struct rd_record *record, const void *value)
{
    RD_EACH_FIELD (field, record) {
        if ((field->secret || field->type == RD_TYPE_FD) && rd_field_given(field, value))
            return field;
        if (field->type != RD_TYPE_STRUCT)
            continue;

        void *slot = rd_field_slot(field, value);
        struct rd_list list = field->is_list ? *(struct rd_list *)slot : (struct rd_list){slot, 1};

        for (size_t i = 0; i < list.count; i++) {
            const struct rd_field *inner =
                rd_undeclarable_field(field->record(), rd_list_item(field, &list, i));

            if (inner)
                return inner;
        }
    }
    return NULL;
}

const struct rd_reference *rd_entry_anchor(const struct rd_entry *entry)
{
    RD_EACH_OF (rd_reference, reference, entry->references) {
        if (!reference->field->foreign)
            return reference;
    }
    return NULL;
}

void rd_entry_point_at_stand_ins(const struct rd_entry *entry)
{
    for (guint i = 0; i < entry->references->len; i++)
        *rd_entry_reference(entry, i)->slot = &entry->stand_ins[i];
}

struct rd_declaration *rd_declaration_ref(struct rd_declaration *declaration)
{
    return declaration ? g_rc_box_acquire(declaration) : NULL;
}

static void clear(void *data)
{
    struct rd_declaration *declaration = data;

    g_free(declaration->name);
    g_hash_table_unref(declaration->by_name);
    g_ptr_array_unref(declaration->entries);
    json_object_put(declaration->objects);
    rd_document_clear(&declaration->source);
}

void rd_declaration_unref(struct rd_declaration *declaration)
{
    if (declaration)
        g_rc_box_release_full(declaration, clear);
}

struct rd_entry *rd_declaration_find(const struct rd_declaration *declaration, const char *name)
{
    return declaration && name ? g_hash_table_lookup(declaration->by_name, name) : NULL;
}

bool rd_declares_alike(const struct rd_declaration *declaration, const struct rd_entry *entry)
{
    const struct rd_entry *own = rd_declaration_find(declaration, entry->name);

    if (!own || strcmp(own->meaning, entry->meaning) != 0)
        return false;
    RD_EACH_FIELD (field, rd_kind_layout(entry->kind)->create) {
        if (field->any_if_undeclared && rd_field_given(field, own->value) &&
            rd_field_given(field, entry->value) && !rd_field_equal(field, own->value, entry->value))
            return false;
    }
    return true;
}
