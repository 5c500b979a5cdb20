/* SPDX-License-Identifier: MIT */
/* Looks things up in the built-in description of the protocol. */
#include "client/rdmactl/base/schema.h"

#include <string.h>

static json_object *parse_entry(const struct schema_entry *entry)
{
    static GHashTable *parsed;

    if (!parsed)
        parsed = g_hash_table_new(NULL, NULL);
    if (!g_hash_table_contains(parsed, entry))
        g_hash_table_insert(parsed, (void *)entry, json_tokener_parse(entry->json));
    return g_hash_table_lookup(parsed, entry);
}

json_object *schema_find(enum schema_section section, const char *name)
{
    for (const struct schema_entry *entry = schema_entries; name && entry->name; entry++)
        if (entry->section == section && strcmp(entry->name, name) == 0)
            return parse_entry(entry);
    return NULL;
}

GPtrArray *schema_names(enum schema_section section, const char *prefix)
{
    GPtrArray *names = g_ptr_array_new();

    for (const struct schema_entry *entry = schema_entries; entry->name; entry++)
        if (entry->section == section && g_str_has_prefix(entry->name, prefix))
            g_ptr_array_add(names, (char *)entry->name + strlen(prefix));
    return names;
}

json_object *schema_params(json_object *method)
{
    json_object *record = json_object_new_object();
    json_object *properties = json_object_new_object();
    json_object *required = json_object_new_array();

    EACH_ITEM (param, member(method, "params")) {
        json_object *field = member(param.value, "schema");
        json_object *description = member(param.value, "description");

        if (description)
            json_object_object_add(field, "description", json_object_get(description));
        json_object_object_add(properties, member_text(param.value, "name"),
                               json_object_get(field));
        if (member_true(param.value, "required"))
            json_object_array_add(required, json_object_get(member(param.value, "name")));
    }
    json_object_object_add(record, "properties", properties);
    json_object_object_add(record, "required", required);
    return record;
}

json_object *schema_result(const char *method)
{
    return member(member(schema_find(SCHEMA_METHODS, method), "result"), "schema");
}

const char *field_type(json_object *field)
{
    const char *type = member_text(field, "x-type");

    if (type)
        return type;
    return field_members(field) ? "struct" : "json";
}

bool field_is(json_object *field, const char *type)
{
    return strcmp(field_type(field), type) == 0;
}

json_object *field_record(json_object *field)
{
    json_object *wrapped = member(field, member(field, "anyOf") ? "anyOf" : "allOf");

    if (length_of(wrapped) > 0)
        field = json_object_array_get_idx(wrapped, 0);

    const char *reference = member_text(field, "$ref");

    return reference ? schema_find(SCHEMA_RECORDS, strrchr(reference, '/') + 1) : field;
}

json_object *field_members(json_object *field)
{
    return member(field_record(field), "properties");
}

json_object *field_member(json_object *field, const char *name)
{
    return member(field_members(field), name);
}

json_object *field_item(json_object *field)
{
    return field_is(field, "list") ? member(field, "items") : field;
}

json_object *field_choices(json_object *field)
{
    return member(field_is(field, "flags") ? member(field, "items") : field, "enum");
}
