/* SPDX-License-Identifier: MIT */
/* The result of config.apply and config.remove: a line for each object, and a summary. */
#include <string.h>

#include "client/rdmactl/base/schema.h"
#include "client/rdmactl/output/format.h"
#include "client/rdmactl/output/views.h"

struct action {
    const char *name;
    const char *done;
    char sign;
    enum style style;
};

static const struct action actions[] = {
    {"create", "created", '+', STYLE_GOOD},
    {"modify", "modified", '~', STYLE_WARNING},
    {"replace", "replaced", '!', STYLE_BAD},
    {"destroy", "destroyed", '-', STYLE_BAD},
};
static const struct action waiting = {"wait", NULL, '?', STYLE_DIM};

struct widths {
    int kind;
    int name;
};

static const char *name_of(json_object *item)
{
    return member_text(item, member(item, "name") ? "name" : "id");
}

static void widen(struct widths *widths, json_object *items)
{
    EACH_ITEM (item, items) {
        widths->kind = MAX(widths->kind, (int)strlen(member_text(item.value, "kind")));
        widths->name = MAX(widths->name, (int)strlen(name_of(item.value)));
    }
}

static void print_line(const struct action *action, json_object *item, struct widths widths,
                       const char *details)
{
    term_printf(action->style, "  %c %-7s", action->sign, action->name);
    term_printf(STYLE_PLAIN, "  %-*s  ", widths.kind, member_text(item, "kind"));
    term_printf(STYLE_BOLD, "%-*s", *details ? widths.name + 2 : 0, name_of(item));
    term_print(stdout, STYLE_PLAIN, details);
    putchar('\n');
}

static void append_value(GString *text, json_object *field, json_object *value)
{
    g_autofree char *formatted = format_value(field, value);

    g_string_append(text, formatted ? formatted : "none");
}

/* "bw_share 3 -> 5, max_avg_bw 4 Gbit/s -> 2 Gbit/s (REASON)". */
static GString *describe(json_object *change)
{
    g_autofree char *creator = g_strconcat(member_text(change, "kind"), ".create", NULL);
    json_object *record = schema_params(schema_find(SCHEMA_METHODS, creator));
    GString *text = g_string_new(NULL);

    EACH_ITEM (item, member(change, "fields")) {
        const char *name = member_text(item.value, "field");

        g_string_append_printf(text, "%s%s ", item.index > 0 ? ", " : "", name);
        if (!member_is(change, "action", "create")) {
            append_value(text, field_member(record, name), member(item.value, "from"));
            g_string_append(text, " -> ");
        }
        append_value(text, field_member(record, name), member(item.value, "to"));
    }
    if (member(change, "reason"))
        g_string_append_printf(text, "%s(%s)", text->len > 0 ? "  " : "",
                               member_text(change, "reason"));
    return text;
}

static void print_lines(json_object *plan)
{
    struct widths widths = {0};

    widen(&widths, member(plan, "changes"));
    widen(&widths, member(plan, "waiting"));
    EACH_ITEM (change, member(plan, "changes")) {
        g_autoptr(GString) details = describe(change.value);

        for (size_t i = 0; i < G_N_ELEMENTS(actions); i++)
            if (member_is(change.value, "action", actions[i].name))
                print_line(&actions[i], change.value, widths, details->str);
    }
    EACH_ITEM (item, member(plan, "waiting")) {
        g_autofree char *details =
            g_strconcat("for ", member_text(item.value, "waiting_for"), NULL);

        print_line(&waiting, item.value, widths, details);
    }
}

static void append_count(GString *text, size_t count, const char *prefix, const char *word)
{
    if (count > 0)
        g_string_append_printf(text, "%s%zu %s%s", text->len > 0 ? ", " : "", count, prefix, word);
}

static GString *summarize(json_object *plan)
{
    bool dry_run = member_true(plan, "dry_run");
    GString *text = g_string_new(length_of(member(plan, "changes")) > 0 ? "" : "no changes");

    for (size_t i = 0; i < G_N_ELEMENTS(actions); i++) {
        size_t count = 0;

        EACH_ITEM (change, member(plan, "changes"))
            count += member_is(change.value, "action", actions[i].name);
        append_count(text, count, dry_run ? "to " : "",
                     dry_run ? actions[i].name : actions[i].done);
    }
    append_count(text, length_of(member(plan, "waiting")), "", "waiting");
    append_count(text, json_object_get_uint64(member(plan, "unchanged")), "", "as declared");
    return text;
}

void view_set_plan(json_object *plan)
{
    g_autoptr(GString) summary = summarize(plan);
    g_autofree char *adopted = format_value(NULL, member(plan, "adopted"));
    bool dry_run = member_true(plan, "dry_run");

    print_lines(plan);
    if (adopted) {
        term_printf(STYLE_PLAIN, "The set %s over what exists already: %s.",
                    dry_run ? "would take" : "took", adopted);
        putchar('\n');
    }
    if (member_true(plan, "destroys_first"))
        printf("The old objects %s in the way, and %s first.\n", dry_run ? "are" : "were",
               dry_run ? "would go" : "went");
    term_printf(STYLE_BOLD, "%s:", member_text(plan, "name"));
    printf(" %s.%s\n", summary->str, dry_run ? " This was a dry run." : "");
    fflush(stdout);
    if (member(plan, "warning"))
        hint("%s", member_text(plan, "warning"));
}
