/* SPDX-License-Identifier: MIT */
/* Looks things up in the OpenRPC document, and parses only the entries that are asked for. */
#include "client/rdmactl/base/schema.h"

#include <string.h>

#include "protocol/schema.h"

struct entry {
    const char *name;
    const char *text; /* where its JSON starts in schema_text */
    json_object *parsed;
};

static const char *const section_keys[] = {
    [SCHEMA_METHODS] = "methods",
    [SCHEMA_GROUPS] = "x-groups",
    [SCHEMA_EVENTS] = "x-events",
    [SCHEMA_RECORDS] = "components",
};

/* Arrays of struct entry. */
static GArray *sections[SCHEMA_SECTION_COUNT];

static const char *closing_quote(const char *at)
{
    for (at++; *at != '"'; at++)
        at += *at == '\\';
    return at;
}

static bool is_key(const char *quote, const char *key)
{
    const char *end = closing_quote(quote);

    return (size_t)(end - quote - 1) == strlen(key) && g_str_has_prefix(quote + 1, key) &&
           end[1 + strspn(end + 1, " \t")] == ':';
}

static GArray *section_at(const char *quote)
{
    for (size_t i = 0; i < SCHEMA_SECTION_COUNT; i++)
        if (is_key(quote, section_keys[i]))
            return sections[i];
    return NULL;
}

static void add_entry(GArray *section, const char *quote, const char *text)
{
    struct entry entry = {g_strndup(quote + 1, closing_quote(quote) - quote - 1), text, NULL};

    g_array_append_val(section, entry);
}

/*
 * Finds the entries by their depth in brackets, since parsing the whole document would take longer
 * than most commands. Both {"methods": [{"name": NAME}]} and {"components": {"schemas": {NAME:
 * {}}}} have the name at depth 3.
 */
static void index_entries(void)
{
    const char *start = NULL, *last_string = NULL;
    GArray *section = NULL;
    int depth = 0;

    for (size_t i = 0; i < SCHEMA_SECTION_COUNT; i++)
        sections[i] = g_array_new(false, false, sizeof(struct entry));
    for (const char *at = schema_text; *at; at++) {
        bool in_records = section == sections[SCHEMA_RECORDS];

        if (*at == '{' || *at == '[') {
            if (++depth == 3)
                start = at;
            else if (depth == 4 && in_records)
                add_entry(section, last_string, at);
        } else if (*at == '}' || *at == ']') {
            depth--;
        } else if (*at == '"') {
            if (depth == 1)
                section = section_at(at);
            else if (depth == 3 && section && !in_records && is_key(last_string, "name"))
                add_entry(section, at, start);
            last_string = at;
            at = closing_quote(at);
        }
    }
}

static GArray *entries_of(enum schema_section section)
{
    if (!sections[section])
        index_entries();
    return sections[section];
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
    GArray *entries = entries_of(section);

    for (unsigned i = 0; name && i < entries->len; i++) {
        struct entry *entry = &g_array_index(entries, struct entry, i);

        if (strcmp(entry->name, name) != 0)
            continue;
        if (!entry->parsed) {
            /* json-c stops at the end of the first value. */
            entry->parsed = json_tokener_parse(entry->text);
            if (section == SCHEMA_METHODS)
                make_params_record(entry->parsed);
        }
        return entry->parsed;
    }
    return NULL;
}

GPtrArray *schema_names(enum schema_section section, const char *prefix)
{
    GArray *entries = entries_of(section);
    GPtrArray *names = g_ptr_array_new();

    for (unsigned i = 0; i < entries->len; i++) {
        const char *name = g_array_index(entries, struct entry, i).name;

        if (g_str_has_prefix(name, prefix))
            g_ptr_array_add(names, (char *)name + strlen(prefix));
    }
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
        g_array_append_vals(sections[section],
                            &(struct entry){g_strdup(name), NULL, json_object_get(other)}, 1);
}

void schema_extend(json_object *document)
{
    for (enum schema_section section = 0; section < SCHEMA_SECTION_COUNT; section++) {
        json_object *entries = member(document, section_keys[section]);

        EACH_ITEM (item, entries)
            extend_entry(section, member_text(item.value, "name"), item.value);
        EACH_MEMBER (record, member(entries, "schemas"))
            extend_entry(section, record.key, record.value);
    }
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
