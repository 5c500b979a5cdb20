/* SPDX-License-Identifier: MIT */
/* Normalizes typed names, and finds the nearest to a wrong one. */
#include "client/rdmactl/base/names.h"

#include <string.h>

#include "client/rdmactl/base/term.h"
#include "protocol/suggest.h"

char *wire_name(const char *typed)
{
    return g_strdelimit(g_ascii_strdown(typed, -1), "-", '_');
}

char *dashed_name(const char *name)
{
    return g_strdelimit(g_strdup(name), "_", '-');
}

char *typed_method(const char *name)
{
    return g_strdelimit(dashed_name(name), ".", ' ');
}

GPtrArray *names_of(json_object *container)
{
    GPtrArray *names = g_ptr_array_new();

    EACH_MEMBER (entry, container)
        g_ptr_array_add(names, (char *)entry.key);
    EACH_ITEM (item, container)
        if (item.value)
            g_ptr_array_add(names, (char *)json_object_get_string(item.value));
    return names;
}

/* Words that other tools use for the same thing. */
static bool is_synonym(const char *typed, const char *name)
{
    static const char *const pairs[][2] = {
        {"show", "get"},       {"info", "get"},       {"query", "get"},   {"ls", "list"},
        {"delete", "destroy"}, {"remove", "destroy"}, {"rm", "destroy"},  {"add", "create"},
        {"new", "create"},     {"set", "modify"},     {"size", "length"}, {"length", "size"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++)
        if (strcmp(typed, pairs[i][0]) == 0 && strcmp(name, pairs[i][1]) == 0)
            return true;
    return false;
}

static const char *nearest(const char *typed, const GPtrArray *names)
{
    struct rd_suggestion misspelled = {.wrong = typed};
    const char *longer = NULL;

    for (unsigned i = 0; i < names->len; i++) {
        const char *name = names->pdata[i];
        const char *leaf = strrchr(name, '.');

        if (is_synonym(typed, name) || (leaf && strcmp(leaf + 1, typed) == 0))
            return name;
        rd_suggestion_offer(&misspelled, name);
        if (!longer && strlen(typed) >= 3 && strstr(name, typed))
            longer = name;
    }
    return misspelled.best ? misspelled.best : longer;
}

bool suggest(const char *typed, const GPtrArray *names, const char *prefix, bool dashed)
{
    g_autofree char *wanted = wire_name(typed);
    const char *name = nearest(wanted, names);

    if (!name)
        return false;

    g_autofree char *shown = dashed ? dashed_name(name) : g_strdup(name);

    hint("Did you mean '%s%s'?", prefix, shown);
    return true;
}

void list_choices(const GPtrArray *names, bool dashed)
{
    g_autoptr(GString) all = g_string_new(NULL);

    for (unsigned i = 0; i < names->len; i++)
        g_string_append_printf(all, "%s%s", i > 0 ? ", " : "", (const char *)names->pdata[i]);
    hint("Choose from: %s.", dashed ? g_strdelimit(all->str, "_", '-') : all->str);
}
