/* SPDX-License-Identifier: MIT */
/* Looks things up in the OpenRPC document, and parses only the entries that are asked for. */
#include "client/rdmactl/base/schema.h"

#include <string.h>

#include "protocol/schema.h"

/* The built-in entries, and then those from schema_extend(). A zeroed one follows the last. */
static GArray *all_entries(void)
{
    static GArray *entries;

    if (!entries) {
        entries = g_array_new(true, false, sizeof(struct schema_entry));
        for (const struct schema_entry *entry = schema_entries; entry->name; entry++)
            g_array_append_vals(entries, entry, 1);
    }
    return entries;
}

/* Turns a method's list of "params" into a record, the form that every other struct has. */
static void make_params_record(json_object *method)
{
    json_object *record = json_object_new_object();
    json_object *properties = rd_json_add_object(record, "properties");
    json_object *required = rd_json_add_array(record, "required");

    EACH_ITEM (param, member(method, "params")) {
        json_object *field = member(param.value, "schema");
        const char *name = member_text(param.value, "name");

        if (!name || !is_object(field))
            continue;
        copy_member(field, param.value, "description");
        json_object_object_add(properties, name, json_object_get(field));
        if (member_true(param.value, "required"))
            json_object_array_add(required, json_object_new_string(name));
    }
    json_object_object_add(method, "params", record);
}

json_object *schema_find(enum schema_section section, const char *name)
{
    for (struct schema_entry *entry = (void *)all_entries()->data; entry->name; entry++) {
        if (entry->section != section || g_strcmp0(entry->name, name) != 0)
            continue;
        if (entry->parsed)
            return entry->parsed;
        entry->parsed = json_tokener_parse(entry->json);
        if (section == SCHEMA_METHODS)
            make_params_record(entry->parsed);
        return entry->parsed;
    }
    return NULL;
}

GPtrArray *schema_names(enum schema_section section, const char *prefix)
{
    GPtrArray *names = g_ptr_array_new();

    for (const struct schema_entry *entry = (void *)all_entries()->data; entry->name; entry++)
        if (entry->section == section && g_str_has_prefix(entry->name, prefix))
            g_ptr_array_add(names, (char *)entry->name + strlen(prefix));
    return names;
}

/* Adds the members and the choices of an enum that `known` lacks, at any depth. */
static void merge(json_object *known, json_object *other)
{
    EACH_MEMBER (entry, is_object(known) ? other : NULL) {
        json_object *ours = member(known, entry.key);

        if (!ours)
            copy_member(known, other, entry.key);
        merge(ours, entry.value);
        EACH_ITEM (choice, is_array(ours) && strcmp(entry.key, "enum") == 0 ? entry.value : NULL)
            if (!has_item(ours, json_object_get_string(choice.value)))
                json_object_array_add(ours, json_object_get(choice.value));
    }
}

static void extend_entry(enum schema_section section, const char *name, json_object *other)
{
    json_object *known = schema_find(section, name);

    if (!name || !is_object(other))
        return;
    if (section == SCHEMA_METHODS)
        make_params_record(other);
    if (known)
        merge(known, other);
    else
        g_array_append_val(all_entries(), ((struct schema_entry){section, g_strdup(name), NULL,
                                                                 json_object_get(other)}));
}

void schema_extend(json_object *document)
{
    static const char *const lists[] = {
        [SCHEMA_METHODS] = "methods", [SCHEMA_GROUPS] = "x-groups", [SCHEMA_EVENTS] = "x-events"};

    for (enum schema_section section = 0; section < G_N_ELEMENTS(lists); section++)
        EACH_ITEM (item, member(document, lists[section]))
            extend_entry(section, member_text(item.value, "name"), item.value);
    EACH_MEMBER (record, member(member(document, "components"), "schemas"))
        extend_entry(SCHEMA_RECORDS, record.key, record.value);
}

json_object *schema_params(json_object *method)
{
    return member(method, "params");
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
    const char *slash = reference ? strrchr(reference, '/') : NULL;

    return slash ? schema_find(SCHEMA_RECORDS, slash + 1) : field;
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
