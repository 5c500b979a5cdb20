/* SPDX-License-Identifier: MIT */
/* Sorting a set's entries by their references, and refusing bad references. */
#include "daemon/declared/order.h"

#include "protocol/suggest.h"

#include <string.h>

/* Bounds the recursion through entries that come before those they refer to. */
#define MAX_CHAIN 256

enum mark {
    UNSEEN,
    ON_PATH,
    PLACED,
};

struct ordering {
    const struct rd_declaration *declaration;
    enum mark *marks;
    GPtrArray *placed;
    GArray *faults;
};

static int check_target(const struct ordering *ordering, const struct rd_reference *reference,
                        const struct rd_entry *target, size_t depth, struct rd_error *error)
{
    const char *path = reference->path, *wanted = reference->field->to;

    if (target->kind && strcmp(wanted, "any") != 0 && strcmp(wanted, target->kind->name) != 0)
        return rd_fail_param(error, path, "\"%s\" must be of kind %s, and \"%s\" is of kind %s.",
                             path, wanted, target->name, target->kind->name);
    if (ordering->marks[target->index] == ON_PATH)
        return rd_fail_param(error, path, "\"%s\" is \"%s\", which leads back here in a circle.",
                             path, target->name);
    if (depth == MAX_CHAIN)
        return rd_fail_param(error, path, "\"%s\" is part of a chain of more than %d references.",
                             path, MAX_CHAIN);
    return 0;
}

static void place(struct ordering *ordering, struct rd_entry *entry, size_t depth)
{
    struct rd_error error = {0};

    if (ordering->marks[entry->index] != UNSEEN)
        return;
    ordering->marks[entry->index] = ON_PATH;
    /* An entry without `meaning` has had a fault reported already. */
    for (guint i = 0; entry->meaning && !error.code && i < entry->references->len; i++) {
        const struct rd_reference *reference = rd_entry_reference(entry, i);
        struct rd_entry *target = rd_declaration_find(ordering->declaration, reference->text);

        if (target && check_target(ordering, reference, target, depth, &error) == 0)
            place(ordering, target, depth + 1);
    }
    if (error.code) {
        rd_entry_blame(entry, &error);
        g_array_append_val(ordering->faults, error);
    }
    ordering->marks[entry->index] = PLACED;
    g_ptr_array_add(ordering->placed, entry);
}

void rd_order_entries(struct rd_declaration *declaration, GArray *faults)
{
    GPtrArray *entries = declaration->entries;
    g_autofree enum mark *marks = g_new0(enum mark, entries->len);
    g_autoptr(GPtrArray) placed = g_ptr_array_new();
    struct ordering ordering = {declaration, marks, placed, faults};

    for (guint i = 0; i < entries->len; i++)
        place(&ordering, entries->pdata[i], 0);
    for (guint i = 0; i < entries->len; i++)
        entries->pdata[i] = placed->pdata[i];
}

int rd_refuse_dangling(const struct rd_declaration *declaration, const struct rd_entry *entry,
                       const struct rd_reference *reference, struct rd_error *error)
{
    struct rd_suggestion suggestion = {.wrong = reference->text};

    RD_EACH_ENTRY (other, declaration) {
        if (other != entry)
            rd_suggestion_offer(&suggestion, other->name);
    }
    rd_fail(error, ENOENT, "\"%s\" is \"%.200s\", and nothing of that name is declared.",
            reference->path, reference->text);
    rd_error_field(error, reference->path);
    if (suggestion.best)
        rd_error_hint(error, "Did you mean \"%s\"?", suggestion.best);
    return rd_entry_blame(entry, error);
}
