/* SPDX-License-Identifier: MIT */
/* Lays results out as records and tables, with no knowledge of any one kind. */
#include "client/rdmactl/output/render.h"

#include <string.h>

#include "client/rdmactl/base/names.h"
#include "client/rdmactl/base/schema.h"
#include "client/rdmactl/output/format.h"

enum {
    INDENT = 2,
    MAX_UNMARKED_COLUMNS = 8,
};

void render_json(json_object *value)
{
    term_json_line(stdout, json_object_to_json_string_ext(
                               value, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED |
                                          JSON_C_TO_STRING_NOSLASHESCAPE));
}

void render_column(Table *table, json_object *field, const char *name)
{
    static const char *const numeric[] = {"int", "double", "u64", "size", "rate", "mtu", NULL};
    json_object *column = field_member(field, name);
    g_autofree char *title = g_strdup(name);

    /* Each cell carries its own unit. */
    if (g_str_has_suffix(title, "_mbps"))
        *strrchr(title, '_') = '\0';
    table_column(table, title, g_strv_contains(numeric, field_type(column)));
}

void render_cell(Table *table, json_object *field, json_object *record, const char *name)
{
    table_cell(table, style_of_value(field_member(field, name), member(record, name)),
               format_member(field, record, name));
}

static GPtrArray *marked_columns(json_object *field)
{
    GPtrArray *names = g_ptr_array_new();

    EACH_MEMBER (entry, field_members(field))
        if (member_true(entry.value, "x-column"))
            g_ptr_array_add(names, (char *)entry.key);
    return names;
}

static bool any_lost(json_object *items)
{
    EACH_ITEM (item, items)
        if (member_true(item.value, "lost"))
            return true;
    return false;
}

static GPtrArray *choose_columns(json_object *field, json_object *items)
{
    GPtrArray *names = marked_columns(field);

    if (names->len == 0) {
        g_ptr_array_unref(names);
        return names_of(field_members(field) ? field_members(field)
                                             : json_object_array_get_idx(items, 0));
    }
    if (any_lost(items) && !member_true(field_member(field, "lost"), "x-column"))
        g_ptr_array_add(names, "lost");
    return names;
}

void render_table(json_object *item_field, json_object *items, int indent)
{
    g_autoptr(GPtrArray) columns = choose_columns(item_field, items);
    g_autoptr(Table) table = table_new();

    for (unsigned i = 0; i < columns->len; i++)
        render_column(table, item_field, columns->pdata[i]);
    EACH_ITEM (item, items)
        for (unsigned i = 0; i < columns->len; i++)
            render_cell(table, item_field, item.value, columns->pdata[i]);
    table_print(table, indent);
}

static bool is_record_list(json_object *value)
{
    return length_of(value) > 0 && is_object(json_object_array_get_idx(value, 0));
}

static bool is_block(json_object *value)
{
    return first_member(value) || is_record_list(value);
}

/* Inside a record every field is wanted, so a table will do only if they all fit in one. */
static bool fits_table(json_object *item_field, json_object *items)
{
    g_autoptr(GPtrArray) columns = choose_columns(item_field, items);
    g_autoptr(GPtrArray) all = names_of(field_members(item_field));

    return columns->len == all->len && all->len <= MAX_UNMARKED_COLUMNS;
}

/* In the brief form a list has only its columns, unless its other fields say why one is lost. */
static void render_block(json_object *field, const char *name, json_object *value, int indent,
                         bool brief)
{
    if (is_array(value) && (!brief || any_lost(value)) && !fits_table(field_item(field), value)) {
        EACH_ITEM (item, value) {
            g_autofree char *title = g_strdup_printf("%s[%zu]", name, item.index);

            render_block(field_item(field), title, item.value, indent, brief);
        }
        return;
    }
    term_printf(STYLE_BOLD, "%*s%s:", indent, "", name);
    putchar('\n');
    if (is_array(value))
        render_table(field_item(field), value, indent + INDENT);
    else
        render_record(field, value, indent + INDENT);
}

static void render_line(json_object *field, const char *name, json_object *value, int indent,
                        int name_width)
{
    g_autofree char *text = format_value(field, value);
    enum style style = text ? style_of_value(field, value) : STYLE_DIM;

    term_printf(STYLE_PLAIN, "%*s%s:%*s", indent, "", name, name_width - term_text_width(name) + 1,
                "");
    if (text && is_array(value)) {
        g_autoptr(GString) spaced = g_string_new(text);

        g_string_replace(spaced, ",", ", ", 0);
        term_wrap(indent + name_width + 2, spaced->str);
        return;
    }
    term_print(stdout, style, text ? text : "-");
    putchar('\n');
}

static void render_members(json_object *field, json_object *record, int indent, bool brief)
{
    int width = 0;

    EACH_MEMBER (entry, record)
        if (entry.value && !is_block(entry.value))
            width = MAX(width, term_text_width(entry.key));
    EACH_MEMBER (entry, record)
        if (entry.value && !is_block(entry.value))
            render_line(field_member(field, entry.key), entry.key, entry.value, indent, width);
    EACH_MEMBER (entry, record)
        if (is_block(entry.value))
            render_block(field_member(field, entry.key), entry.key, entry.value, indent, brief);
}

void render_record(json_object *field, json_object *record, int indent)
{
    render_members(field, record, indent, false);
}

/* The brief form has only the fields that KIND.list shows. */
static void render_object(const char *lead, json_object *field, json_object *object, bool brief)
{
    static const char *const in_heading[] = {"id", "kind", "name", "lost", NULL};
    g_autoptr(json_object) shown = json_object_new_object();
    g_autofree char *label = format_label(object);

    fputs(lead, stdout);
    term_print(stdout, STYLE_BOLD, label);
    if (member_true(object, "lost"))
        term_print(stdout, STYLE_BAD, " lost: its device is gone");
    putchar('\n');
    EACH_MEMBER (entry, object) {
        bool is_column = member_true(field_member(field, entry.key), "x-column");

        if (g_strv_contains(in_heading, entry.key) ||
            (brief && (!is_column || strcmp(entry.key, "owner") == 0)))
            continue;
        json_object_object_add(shown, entry.key, json_object_get(entry.value));
    }
    render_members(field, shown, INDENT, brief);
}

/* KIND.list lists its kind. Any other list is described as "The THINGS" or "The THINGS, by ...". */
static void render_empty(const char *method, json_object *field)
{
    const char *description = member_text(field, "description");
    bool is_described = !g_str_has_suffix(method, ".list") && g_str_has_prefix(description, "The ");
    const char *things = is_described ? description + strlen("The ") : method;

    term_printf(STYLE_DIM, "No %.*s to list.", (int)strcspn(things, ".,"), things);
    putchar('\n');
}

static void render_list(const char *method, json_object *field, json_object *items)
{
    if (is_record_list(items)) {
        render_table(field_item(field), items, 0);
        return;
    }
    EACH_ITEM (item, items) {
        g_autofree char *text = format_value(field_item(field), item.value);

        term_wrap(0, text);
    }
    if (length_of(items) == 0)
        render_empty(method, field);
}

static void render_text(const char *text)
{
    while (*text) {
        size_t length = strcspn(text, "\n");
        g_autofree char *line = g_strndup(text, length);

        term_print(stdout, STYLE_PLAIN, line);
        putchar('\n');
        text += length + (text[length] == '\n');
    }
}

void render_result(const char *method, json_object *result)
{
    json_object *field = schema_result(method);

    if (is_array(member(result, "items"))) {
        render_list(method, field_member(field, "items"), member(result, "items"));
    } else if (is_array(member(result, "destroyed"))) {
        EACH_ITEM (id, member(result, "destroyed")) {
            term_printf(STYLE_PLAIN, "Destroyed %s", json_object_get_string(id.value));
            putchar('\n');
        }
    } else if (member(result, "id") && member(result, "kind")) {
        render_object(g_str_has_suffix(method, ".create") ? "Created " : "", field, result,
                      !g_str_has_suffix(method, ".get") && !g_str_has_suffix(method, ".query"));
    } else if (member(result, "text") && json_object_object_length(result) == 1) {
        render_text(member_text(result, "text"));
    } else if (is_object(result)) {
        render_record(field, result, 0);
    } else {
        render_json(result);
    }
}
