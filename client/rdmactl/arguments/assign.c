/* SPDX-License-Identifier: MIT */
/* Walks an option's path through the schema and the parameters, and stores its value there. */
#include "client/rdmactl/arguments/assign.h"

#include <string.h>

#include "client/rdmactl/arguments/discover.h"
#include "client/rdmactl/arguments/value.h"
#include "client/rdmactl/base/names.h"
#include "client/rdmactl/base/schema.h"

enum {
    MAX_PATH = 32
};

struct assignment {
    struct session *session;
    const char *label; /* the option so far, for messages */
    const char *text;
};

/* *slot is the value so far, or NULL; it is owned by the caller before and after. */
static int assign_at(const struct assignment *assignment, json_object *field, json_object **slot,
                     char **path);

static char **split_path(const char *path)
{
    g_autoptr(GString) dotted = g_string_new(path);

    g_string_replace(dotted, "]", "", 0);
    return g_strsplit_set(dotted->str, ".[", MAX_PATH);
}

static bool parse_index(const char *step, guint64 *index)
{
    return g_ascii_string_to_unsigned(step, 10, 0, G_MAXINT, index, NULL);
}

/* Follows as much of the path as the schema knows, and returns the field reached. */
static json_object *follow(json_object *field, char ***path)
{
    while (**path) {
        g_autofree char *name = wire_name(**path);
        json_object *next = parse_index(name, NULL) && field_is(field, "list")
                                ? field_item(field)
                                : field_member(field_item(field), name);

        if (field_is(field_item(field), "json"))
            next = field_item(field);
        if (!next)
            break;
        field = next;
        ++*path;
    }
    return field;
}

json_object *assign_field(json_object *record, const char *path)
{
    g_auto(GStrv) steps = split_path(path);
    char **rest = steps;
    json_object *field = follow(record, &rest);

    return *rest || rest == steps ? NULL : field;
}

/* Adds the fields of nested structs too, so that a forgotten prefix gets a suggestion. */
static void collect_paths(json_object *field, const char *prefix, GPtrArray *paths)
{
    EACH_MEMBER (entry, field_members(field_item(field))) {
        char *path = g_strconcat(prefix, entry.key, NULL);
        g_autofree char *inner = g_strconcat(path, ".", NULL);

        g_ptr_array_add(paths, path);
        if (!*prefix)
            collect_paths(entry.value, inner, paths);
    }
}

static int unknown_member(json_object *field, const char *label, const char *name)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);

    collect_paths(field, "", paths);
    if (label)
        fail(EXIT_USAGE, "%s has no field '%s'.", label, name);
    else
        fail(EXIT_USAGE, "Unknown option --%s.", name);
    suggest(name, paths, label ? "" : "--", true);
    return EXIT_USAGE;
}

static int assign_member(const struct assignment *assignment, json_object *field,
                         json_object **slot, char **path)
{
    bool free_form = field_is(field, "json");
    g_autofree char *name = wire_name(*path);
    json_object *inner = field_member(field, name);

    if (!inner && !free_form)
        return unknown_member(field, assignment->label, *path);
    if (!*slot)
        *slot = json_object_new_object();
    if (!is_object(*slot))
        return usage_error("%s is given twice.", assignment->label);

    g_autofree char *label = assignment->label ? g_strconcat(assignment->label, ".", *path, NULL)
                                               : g_strconcat("--", *path, NULL);
    struct assignment deeper = {assignment->session, label, assignment->text};
    json_object *value = json_object_get(member(*slot, name));
    int status = assign_at(&deeper, inner, &value, path + 1);

    json_object_object_add(*slot, name, value);
    return status;
}

static int assign_item(const struct assignment *assignment, json_object *field, json_object *list,
                       size_t index, char **path)
{
    if (index > length_of(list))
        return usage_error("%s: item %zu must come before item %zu.", assignment->label,
                           length_of(list), index);

    json_object *value = json_object_get(json_object_array_get_idx(list, index));
    int status = assign_at(assignment, member(field, "items"), &value, path);

    json_object_array_put_idx(list, index, value);
    return status;
}

/* Splits at the commas that are outside brackets and quotes. */
static GPtrArray *split_commas(const char *text)
{
    GPtrArray *pieces = g_ptr_array_new_with_free_func(g_free);
    const char *start = text;
    bool quoted = false;
    int depth = 0;

    for (const char *at = text; *at; at++) {
        if (quoted && *at == '\\' && at[1])
            at++;
        else if (*at == '"')
            quoted = !quoted;
        else if (!quoted)
            depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
        if (*at == ',' && !quoted && depth == 0) {
            g_ptr_array_add(pieces, g_strndup(start, at - start));
            start = at + 1;
        }
    }
    if (*text)
        g_ptr_array_add(pieces, g_strdup(start));
    return pieces;
}

/* A piece without "=" is a true boolean, or one more item for the key before it. */
static int assign_pairs(const struct assignment *assignment, json_object *field, json_object **slot)
{
    g_autoptr(GPtrArray) pieces = split_commas(assignment->text);
    const char *list_key = NULL;
    int status = EXIT_OK;

    if (!*slot)
        *slot = json_object_new_object();
    for (unsigned i = 0; status == EXIT_OK && i < pieces->len; i++) {
        char *piece = pieces->pdata[i];
        char *equals = strchr(piece, '=');
        struct assignment pair = {assignment->session, assignment->label,
                                  equals ? equals + 1 : "true"};
        const char *key = piece;

        if (equals)
            *equals = '\0';

        json_object *named = assign_field(field, key);

        if (!named && *key && (equals || !list_key) && discover_schema(assignment->session))
            named = assign_field(field, key);
        if (equals) {
            list_key = field_is(named, "flags") || field_is(named, "list") ? key : NULL;
        } else if (!field_is(named, "bool")) {
            key = list_key;
            pair.text = piece;
        }
        if (!key || !*key)
            return usage_error("%s takes KEY=VALUE,..., a JSON object or @FILE.",
                               assignment->label);

        g_auto(GStrv) path = split_path(key);

        status = *path ? assign_at(&pair, field, slot, path)
                       : unknown_member(field, assignment->label, key);
    }
    return status;
}

static bool looks_like_json(const char *text)
{
    text += strspn(text, " \t\r\n");
    return *text == '{' || *text == '[' || *text == '@';
}

static int assign_struct(const struct assignment *assignment, json_object *field,
                         json_object **slot)
{
    if (!looks_like_json(assignment->text))
        return assign_pairs(assignment, field, slot);

    g_autoptr(json_object) value = NULL;

    if (value_parse_json(assignment->label, assignment->text, &value) != EXIT_OK)
        return EXIT_USAGE;
    if (!is_object(value))
        return usage_error("%s takes a JSON object.", assignment->label);
    if (!*slot)
        *slot = json_object_new_object();
    EACH_MEMBER (entry, value) {
        if (member(*slot, entry.key))
            return usage_error("%s.%s is given twice.", assignment->label, entry.key);
        json_object_object_add(*slot, entry.key, json_object_get(entry.value));
    }
    return EXIT_OK;
}

static int assign_entry(const struct assignment *assignment, json_object *map, const char *key,
                        const char *text)
{
    if (member(map, key))
        return usage_error("%s has '%s' twice.", assignment->label, key);
    json_object_object_add(map, key, json_object_new_string(text));
    return EXIT_OK;
}

/* Each use of a map's option adds to it. A value with a comma in it takes the JSON form. */
static int assign_map(const struct assignment *assignment, json_object *field, json_object **slot)
{
    if (!g_utf8_validate(assignment->text, -1, NULL))
        return usage_error("%s takes UTF-8 text.", assignment->label);
    if (looks_like_json(assignment->text))
        return assign_struct(assignment, field, slot);

    g_auto(GStrv) pieces = g_strsplit(assignment->text, ",", -1);
    int status = EXIT_OK;

    if (!*slot)
        *slot = json_object_new_object();
    for (char **piece = pieces; status == EXIT_OK && *piece; piece++) {
        char *equals = strchr(*piece, '=');

        if (!equals)
            return usage_error("%s takes KEY=VALUE,..., a JSON object or @FILE.",
                               assignment->label);
        *equals = '\0';
        status = assign_entry(assignment, *slot, *piece, equals + 1);
    }
    return status;
}

static int append_json(const struct assignment *assignment, json_object *list)
{
    g_autoptr(json_object) value = NULL;

    if (value_parse_json(assignment->label, assignment->text, &value) != EXIT_OK)
        return EXIT_USAGE;
    EACH_ITEM (item, value)
        json_object_array_add(list, json_object_get(item.value));
    if (!is_array(value))
        json_object_array_add(list, g_steal_pointer(&value));
    return EXIT_OK;
}

/* Each use of a list's option adds to it: one struct, or any number of plain values. */
static int append(const struct assignment *assignment, json_object *field, json_object *list)
{
    json_object *item = field_item(field);
    /* A leading @ then belongs to the item: a file of its bytes, or the group "@users". */
    bool item_takes_at_sign = field_is(item, "bytes") || field_is(item, "string");
    char *no_path[] = {NULL};

    if (looks_like_json(assignment->text) && !(item_takes_at_sign && *assignment->text == '@'))
        return append_json(assignment, list);
    if (field_is(item, "struct"))
        return assign_item(assignment, field, list, length_of(list), no_path);

    g_autoptr(GPtrArray) pieces = split_commas(assignment->text);

    for (unsigned i = 0; i < pieces->len; i++) {
        json_object *value = NULL;

        if (value_parse(assignment->session, item, assignment->label, g_strstrip(pieces->pdata[i]),
                        &value))
            return EXIT_USAGE;
        json_object_array_add(list, value);
    }
    return EXIT_OK;
}

static int assign_list(const struct assignment *assignment, json_object *field, json_object **slot,
                       char **path)
{
    guint64 index;

    if (!*slot)
        *slot = json_object_new_array();
    if (!is_array(*slot))
        return usage_error("%s is given twice.", assignment->label);
    if (!*path)
        return append(assignment, field, *slot);
    if (field_is(field, "flags"))
        return unknown_member(field, assignment->label, *path);
    if (parse_index(*path, &index))
        return assign_item(assignment, field, *slot, index, path + 1);
    /* Without an index, a path means the last item. */
    return assign_item(assignment, field, *slot, MAX(length_of(*slot), 1) - 1, path);
}

static int assign_at(const struct assignment *assignment, json_object *field, json_object **slot,
                     char **path)
{
    if (field_is(field, "list") || field_is(field, "flags"))
        return assign_list(assignment, field, slot, path);
    if (*path)
        return assign_member(assignment, field, slot, path);
    if (field_is(field, "map"))
        return assign_map(assignment, field, slot);
    if (field_is(field, "struct") && (!*slot || is_object(*slot)))
        return assign_struct(assignment, field, slot);
    if (*slot)
        return usage_error("%s is given twice.", assignment->label);
    return value_parse(assignment->session, field, assignment->label, assignment->text, slot);
}

int assign(struct session *session, json_object *record, json_object *params, const char *path,
           const char *text)
{
    g_auto(GStrv) steps = split_path(path);
    struct assignment assignment = {session, NULL, text};

    return *steps ? assign_member(&assignment, record, &params, steps)
                  : unknown_member(record, NULL, path);
}
