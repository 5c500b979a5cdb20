/* SPDX-License-Identifier: MIT */
/* Decoding a set's entries, and finding their faults. */
#include "daemon/declared/reading.h"

#include "daemon/declared/order.h"
#include "protocol/encode.h"
#include "protocol/suggest.h"
#include "protocol/tree.h"
#include "protocol/value.h"

#include <json.h>
#include <string.h>

static const char *string_member(struct json_object *object, const char *key)
{
    struct json_object *member = json_object_object_get(object, key);

    return json_object_is_type(member, json_type_string) ? json_object_get_string(member) : NULL;
}

static int find_kind(struct rd_entry *entry, struct rd_error *error)
{
    const char *typed = string_member(entry->params, "kind");
    const GPtrArray *groups = rd_all_groups();

    if (!typed)
        return rd_fail_param(error, "kind", "\"kind\" is required, as a string such as \"pd\".");

    g_autofree char *name = g_strdelimit(g_ascii_strdown(typed, -1), "-", '_');
    struct rd_suggestion suggestion = {.wrong = name};

    entry->kind = rd_kind_find(name);
    if (entry->kind)
        return 0;
    RD_EACH_IN (rd_group, group, groups) {
        if (rd_kind_find(group->name))
            rd_suggestion_offer(&suggestion, group->name);
    }
    rd_fail_param(error, "kind", "There is no \"kind\" called \"%.100s\".", typed);
    if (suggestion.best)
        return rd_error_hint(error, "Did you mean \"%s\"?", suggestion.best);
    return rd_error_hint(error, "rdmactl --help lists the kinds.");
}

static int decode_params(struct rd_entry *entry, struct rd_error *error)
{
    const struct rd_record *record = rd_kind_layout(entry->kind)->create;
    struct rd_decoder decoder = {.any_case = true, .references = entry->references, .error = error};

    json_object_object_del(entry->params, "kind");
    if (!json_object_object_get(entry->params, "persist"))
        json_object_object_add(entry->params, "persist", json_object_new_boolean(true));
    entry->value = rd_value_new(record);

    int r = rd_decode(&decoder, record, entry->params, entry->value);
    const struct rd_field *field = rd_undeclarable_field(record, entry->value);

    if (!field)
        return r;
    rd_fail_param(error, field->name, "\"%s\" is %s, which a set cannot hold.", field->name,
                  field->secret ? "a secret" : "a descriptor");
    return rd_error_hint(error, "A set is kept on disk, and applied again without you.");
}

static int check_creation(const struct rd_entry *entry, struct rd_error *error)
{
    if (!entry->name) {
        rd_fail_param(error, "name", "\"name\" is required.");
        return rd_error_hint(error, "A set knows its objects again by their names.");
    }
    if (!rd_entry_creation(entry)->persist)
        return rd_fail_param(error, "persist", "\"persist\" cannot be false in a set.");
    if (!entry->kind->lender && !rd_entry_anchor(entry) && !rd_entry_creation(entry)->device)
        return rd_fail_param(error, "device", "\"device\" or \"context\" is required.");
    return rd_check_object_name(entry->name, error);
}

static void find_meaning(struct rd_entry *entry)
{
    const struct rd_record *record = rd_kind_layout(entry->kind)->create;
    GString *text = g_string_new(entry->kind->name);

    entry->stand_ins = g_new0(struct rd_object, entry->references->len);
    for (guint i = 0; i < entry->references->len; i++)
        entry->stand_ins[i].name = (char *)rd_entry_reference(entry, i)->text;
    rd_entry_point_at_stand_ins(entry);

    g_autofree void *value = g_memdup2(entry->value, record->size);

    RD_EACH_FIELD (field, record) {
        if (field->any_if_undeclared)
            memset(rd_field_slot(field, value), 0, field->size);
    }
    rd_encode(&(struct rd_encoder){.out = text, .format_ref = rd_format_declared}, record, value);
    entry->meaning = g_string_free(text, FALSE);
}

static int read_entry(struct rd_entry *entry, struct json_object *json, struct rd_error *error)
{
    if (!json_object_is_type(json, json_type_object))
        return rd_fail_param(error, NULL, "It must be an object with a \"kind\" and a \"name\".");
    entry->params = rd_json_copy(json);
    entry->name = string_member(entry->params, "name");

    int r = find_kind(entry, error);

    if (r == 0)
        r = decode_params(entry, error);
    if (r == 0)
        r = check_creation(entry, error);
    if (r == 0)
        find_meaning(entry);
    return r;
}

static void free_entry(void *data)
{
    g_autofree struct rd_entry *entry = data;

    if (entry->value)
        rd_value_free(rd_kind_layout(entry->kind)->create, entry->value);
    g_array_unref(entry->references);
    json_object_put(entry->params);
    g_free(entry->stand_ins);
    g_free(entry->meaning);
}

static void add_entry(struct rd_declaration *declaration, struct json_object *json, GArray *faults)
{
    struct rd_entry *entry = g_new0(struct rd_entry, 1);
    struct rd_error error = {0};

    entry->index = declaration->entries->len;
    entry->references = rd_references_new();
    g_ptr_array_add(declaration->entries, entry);
    /* A request's own tree may be freed on another thread, so nothing of it is shared. */
    json_object_array_add(declaration->objects, rd_json_copy(json));
    read_entry(entry, json, &error);

    const struct rd_entry *namesake = rd_declaration_find(declaration, entry->name);

    if (namesake && !error.code)
        rd_fail_param(&error, "name", "objects[%zu] has this \"name\" already.", namesake->index);
    if (!namesake && entry->name)
        g_hash_table_insert(declaration->by_name, (char *)entry->name, entry);
    if (error.code) {
        rd_entry_blame(entry, &error);
        g_array_append_val(faults, error);
    }
}

static int check_header(const struct rd_set_text *text, const char *name, struct rd_error *error)
{
    bool is_plain = *name && *name != '.' && g_utf8_validate(name, -1, NULL);

    if (text->version > RD_SET_FORMAT)
        return rd_fail_param(error, "version", "\"version\" is %u, and this rdmad knows only %d.",
                             text->version, RD_SET_FORMAT);
    for (const char *c = name; *c; c++)
        is_plain &= *c != '/' && !g_ascii_iscntrl(*c);
    if (is_plain)
        return 0;
    return rd_fail_param(error, "name",
                         "A set's \"name\" cannot start with a dot, or have a slash or a control "
                         "character.");
}

struct rd_declaration *rd_declaration_new(const struct rd_set_text *text, const char *default_name,
                                          GArray *faults)
{
    const char *name = text->name ? text->name : default_name;
    struct rd_error error = {0};
    guint known_faults = faults->len;

    if (check_header(text, name, &error) < 0) {
        g_array_append_val(faults, error);
        return NULL;
    }

    struct rd_declaration *declaration = g_rc_box_new0(struct rd_declaration);

    declaration->name = g_strdup(name);
    declaration->entries = g_ptr_array_new_with_free_func(free_entry);
    declaration->by_name = g_hash_table_new(g_str_hash, g_str_equal);
    declaration->objects = json_object_new_array();
    RD_EACH (json, text->objects)
        add_entry(declaration, *json, faults);
    rd_order_entries(declaration, faults);
    if (faults->len > known_faults)
        g_clear_pointer(&declaration, rd_declaration_unref);
    return declaration;
}

struct rd_declaration *rd_declaration_decode(struct json_object *json, const char *default_name,
                                             GArray *faults)
{
    struct rd_declaration *declaration = NULL;
    struct rd_set_text text = {0};
    struct rd_error error = {0};

    if (rd_decode(&(struct rd_decoder){.any_case = true, .error = &error}, rd_set_text_record(),
                  json, &text) < 0)
        g_array_append_val(faults, error);
    else
        declaration = rd_declaration_new(&text, default_name, faults);
    rd_value_clear(rd_set_text_record(), &text);
    return declaration;
}
