/* SPDX-License-Identifier: MIT */
/* Whether an entry's object is kept, modified or replaced, and which fields differ. */
#include "daemon/declared/compare.h"

#include "daemon/base/log.h"
#include "daemon/device/device.h"
#include "protocol/encode.h"
#include "protocol/value.h"
#include "protocol/writer.h"

#include <json.h>
#include <string.h>

/* JSON text, or NULL if the field is absent. */
static char *text_of(const struct rd_field *field, const void *value)
{
    if (!value || !rd_field_readable(field) || !(field->always || rd_field_given(field, value)))
        return NULL;

    GString *text = g_string_new(NULL);

    rd_encode_field(&(struct rd_encoder){.out = text, .format_ref = rd_format_declared}, field,
                    value);
    return g_string_free(text, FALSE);
}

static char *quoted(const char *string)
{
    GString *text = g_string_new(NULL);

    rd_write_string(text, string);
    return g_string_free(text, FALSE);
}

/* Takes over `from` and `to`. */
static void note(struct rd_change *change, const char *field, char *from, char *to)
{
    struct rd_set_change *shown = &change->shown;

    shown->fields.items =
        g_renew(struct rd_field_change, shown->fields.items, shown->fields.count + 1);
    shown->fields.items[shown->fields.count++] =
        (struct rd_field_change){.field = g_strdup(field), .from = from, .to = to};
}

static void replace(struct rd_change *change, char *reason)
{
    change->shown.action = RD_REPLACE;
    if (change->shown.reason)
        g_free(reason);
    else
        change->shown.reason = reason;
}

static void note_given(struct rd_change *change)
{
    const struct rd_entry *entry = change->entry;
    const struct rd_record *record = rd_kind_layout(entry->kind)->create;

    json_object_object_foreach (entry->params, key, value) {
        if (value && strcmp(key, "name") != 0 && strcmp(key, "persist") != 0)
            note(change, key, NULL, text_of(rd_record_find(record, key), entry->value));
    }
}

static bool is_modifiable(const struct rd_entry *entry, const struct rd_field *field)
{
    return field->modifiable && entry->kind->modify;
}

static bool differs(const struct rd_entry *entry, const struct rd_field *field, const void *actual)
{
    bool is_wanted = rd_field_given(field, entry->value);

    if (field->any_if_undeclared && !is_wanted)
        return false;
    if (!rd_field_equal(field, entry->value, actual))
        return true;
    if (field->always || is_wanted == rd_field_given(field, actual))
        return false;
    /* One is absent and the other zero. A modification can take a value back only to zero. */
    return is_wanted || !is_modifiable(entry, field);
}

/* What KIND.modify must be given to get the entry's value; NULL if there is no such thing. */
static struct json_object *new_value(const struct rd_entry *entry, const struct rd_field *field)
{
    struct json_object *given = json_object_object_get(entry->params, field->name);
    struct rd_field shown = *field;

    if (given)
        return json_object_get(given);
    if (!rd_field_given(field, entry->value) && !field->always) {
        bool has_zero = field->is_list || field->type <= RD_TYPE_RATE ||
                        (field->type == RD_TYPE_ENUM && rd_name_of(field->names, 0));

        if (!has_zero || field->min > 0)
            return NULL;
    }
    shown.always = true;

    g_autofree char *text = text_of(&shown, entry->value);

    return text ? json_tokener_parse(text) : NULL;
}

/* An entry that is placed by a reference may inherit the value, as a companion's addressing. */
static void warn_if_unrepeatable(const struct rd_entry *entry, const struct rd_field *field,
                                 const void *actual)
{
    if (!field->any_if_undeclared || rd_entry_anchor(entry) ||
        rd_field_equal(field, entry->value, actual))
        return;

    g_autofree char *now = text_of(field, actual), *then = text_of(field, entry->value);

    rd_log(
        LOG_WARNING,
        "The %s \"%s\" has \"%s\": %s, which its set leaves out. Add that to the set, or it gets "
        "%s when it is next created, as after a reboot.",
        entry->kind->name, entry->name, field->name, now, then);
}

static void compare_field(struct rd_change *change, const struct rd_field *field)
{
    const struct rd_entry *entry = change->entry;
    const void *actual = change->old->shown_params;

    if (!differs(entry, field, actual))
        return warn_if_unrepeatable(entry, field, actual);

    char *from = text_of(field, actual), *to = text_of(field, entry->value);
    bool only_by_reference = from && g_strcmp0(from, to) == 0;
    struct json_object *value = is_modifiable(entry, field) ? new_value(entry, field) : NULL;

    if (value)
        json_object_object_add(change->modification, field->name, value);
    else if (only_by_reference)
        replace(change, g_strdup_printf("its %s is replaced", field->name));
    else
        replace(change, g_strdup_printf("its %s cannot be changed in place", field->name));
    if (value || !only_by_reference)
        return note(change, field->name, from, to);
    g_free(from);
    g_free(to);
}

static struct rd_context *context_through(const struct rd_entry *entry,
                                          const struct rd_object *anchor)
{
    const char *name = rd_entry_creation(entry)->device, *absent;
    struct rd_context *context = anchor->context;
    g_auto(rd_error) error = {0};

    /* A stand-in for an object that is yet to be made has no kind. */
    if (anchor->kind && anchor->kind->lender && !entry->kind->lender)
        anchor->kind->lender->lend_context(anchor, name ? rd_device_find(name, NULL) : NULL,
                                           &context, &absent, &error);
    return context;
}

/* The context in which a new object for the entry would lie; NULL if it would get a new one. */
static struct rd_context *context_for_new(const struct rd_entry *entry)
{
    const struct rd_reference *anchor = rd_entry_anchor(entry);
    const char *name = rd_entry_creation(entry)->device;

    if (anchor)
        return context_through(entry, *anchor->slot);
    if (!name || entry->kind->opens_context)
        return NULL;

    const struct rd_device *device = rd_device_find(name, NULL);

    for (GSList *link = rd_declaring_user()->default_contexts; link; link = link->next) {
        if (((struct rd_object *)link->data)->context->device == device)
            return ((struct rd_object *)link->data)->context;
    }
    return NULL;
}

static void compare_place(struct rd_change *change)
{
    const char *device = rd_entry_creation(change->entry)->device;
    const struct rd_kind *kind = change->entry->kind;
    const struct rd_context *context = change->old->context;

    if (device && rd_device_find(device, NULL) != context->device) {
        note(change, "device", quoted(context->device->name), quoted(device));
        replace(change, g_strdup("it moves to another device"));
    } else if (!kind->opens_context && !kind->lender && change->new_context != context) {
        replace(change, g_strdup("it moves to another context"));
    }
}

void rd_compare(struct rd_change *change)
{
    const struct rd_object *old = change->old;

    change->new_context = context_for_new(change->entry);
    if (!old) {
        change->shown.action = RD_CREATE;
        return note_given(change);
    }
    if (rd_object_is_lost(old))
        return replace(change, g_strdup_printf("it was lost with %s", old->context->device->name));
    if (old->kind != change->entry->kind) {
        note_given(change);
        return replace(change, g_strdup_printf("it was of kind %s", old->kind->name));
    }
    change->modification = json_object_new_object();
    RD_EACH_FIELD (field, old->kind->params())
        compare_field(change, field);
    compare_place(change);
    if (change->shown.action == RD_KEEP && json_object_object_length(change->modification) > 0) {
        change->shown.action = RD_MODIFY;
        json_object_object_add(change->modification, "id", json_object_new_string(old->id));
    }
}
