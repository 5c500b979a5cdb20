/* SPDX-License-Identifier: MIT */
/* The values that a field can take, from the schema or from the daemon. */
#include "client/rdmactl/dispatch/candidates.h"

#include <string.h>

#include "client/rdmactl/arguments/assign.h"
#include "client/rdmactl/base/schema.h"
#include "client/rdmactl/output/format.h"

void propose(const struct partial *partial, const char *text, const char *description)
{
    /* The text goes onto a command line unquoted, and a comma would start another item. */
    if (!text || !g_str_has_prefix(text, partial->piece) || strchr(text, ',') ||
        strcmp(shell_word(text), text) != 0)
        return;
    printf("%.*s%s", (int)(partial->piece - partial->word), partial->word, text);
    if (description) {
        putchar('\t');
        term_print(stdout, STYLE_PLAIN, description);
    }
    putchar('\n');
}

void propose_files(const struct partial *partial)
{
    printf("\t%.*s\n", (int)(partial->piece - partial->word), partial->word);
}

static struct partial from(const struct partial *partial, const char *piece)
{
    return (struct partial){partial->session, partial->word, piece};
}

static void propose_section(const struct partial *partial, enum schema_section section,
                            const char *description)
{
    g_autoptr(GPtrArray) names = schema_names(section, "");

    for (unsigned i = 0; i < names->len; i++)
        propose(partial, names->pdata[i],
                member_text(schema_find(section, names->pdata[i]), description));
}

static void propose_listed(const struct partial *partial, const char *method,
                           const char *description)
{
    g_autoptr(json_object) list = NULL;

    session_list(partial->session, method, NULL, &list);
    EACH_ITEM (item, member(list, "items"))
        propose(partial, member_text(item.value, "name"), member_text(item.value, description));
}

/* Proposes an object's name, or its id if it has no name or the user has typed a colon. */
static void propose_object(const struct partial *partial, json_object *object, const char *user)
{
    const char *id = member_text(object, "id"), *name = member_text(object, "name");
    g_autofree char *qualified = g_strconcat(member_text(object, "owner"), "/", name, NULL);

    if (!name || strchr(partial->piece, ':'))
        propose(partial, id, name);
    else
        propose(partial, member_is(object, "owner", user) ? name : qualified, id);
}

static void propose_objects(const struct partial *partial, const char *kind)
{
    g_autofree char *method = g_strconcat(kind, ".list", NULL);
    g_autoptr(json_object) status = NULL;
    g_autoptr(json_object) list = NULL;

    if (session_call(partial->session, "daemon.status", NULL, &status) != EXIT_OK)
        return;
    session_list(partial->session, schema_find(SCHEMA_METHODS, method) ? method : "object.list",
                 NULL, &list);
    EACH_ITEM (item, member(list, "items"))
        propose_object(partial, item.value, member_text(status, "user"));
}

/* lead is the path so far. A struct is proposed with a dot, to be completed again. */
static void propose_keys(const struct partial *partial, json_object *record, const char *lead)
{
    EACH_MEMBER (entry, field_members(field_item(record))) {
        g_autofree char *key = g_strconcat(
            lead, entry.key, field_is(field_item(entry.value), "struct") ? "." : "=", NULL);

        propose(partial, key, member_text(entry.value, "description"));
    }
}

/* The last of KEY=VALUE,... */
static void propose_pair(const struct partial *partial, json_object *record)
{
    const char *equals = strchr(partial->piece, '=');
    const char *dot = strrchr(partial->piece, '.');
    const char *end = equals ? equals : dot;
    g_autofree char *path = end ? g_strndup(partial->piece, end - partial->piece) : NULL;
    g_autofree char *lead = path ? g_strconcat(path, ".", NULL) : g_strdup("");
    json_object *field = path ? assign_field(record, path) : record;
    struct partial value = from(partial, equals ? equals + 1 : NULL);

    if (equals)
        propose_values(&value, field);
    else
        propose_keys(partial, field, lead);
}

static void propose_single(const struct partial *partial, json_object *field)
{
    EACH_ITEM (choice, field_choices(field))
        propose(partial, json_object_get_string(choice.value), NULL);
    if (field_is(field, "bool")) {
        propose(partial, "true", NULL);
        propose(partial, "false", NULL);
    } else if (field_is(field, "struct")) {
        propose_pair(partial, field);
    } else if (field_is(field, "ref")) {
        propose_objects(partial, member_text(field, "x-kind"));
    } else if (field_is(field, "device")) {
        propose_listed(partial, "device.list", "pci_address");
    } else if (field_is(field, "fd") || member_is(field, "x-complete", "file")) {
        propose_files(partial);
    } else if (member_is(field, "x-complete", "set")) {
        propose_listed(partial, "config.list", "state");
    } else if (member_is(field, "x-complete", "method")) {
        propose_section(partial, SCHEMA_METHODS, "summary");
    } else if (member_is(field, "x-complete", "event")) {
        propose_section(partial, SCHEMA_EVENTS, "description");
    }
}

void propose_values(const struct partial *partial, json_object *field)
{
    const char *comma = strrchr(partial->piece, ',');
    bool has_pieces =
        field_is(field, "list") || field_is(field, "flags") || field_is(field, "struct");
    struct partial last = from(partial, comma && has_pieces ? comma + 1 : partial->piece);
    struct partial file = from(partial, partial->piece + 1);

    if (*partial->piece == '@')
        propose_files(&file);
    else
        propose_single(&last, field_item(field));
}
