/* SPDX-License-Identifier: MIT */
/* Deciding the action for each entry of a set. */
#include "daemon/declared/difference.h"

#include "daemon/declared/compare.h"
#include "daemon/declared/order.h"
#include "daemon/declared/pending_destroy.h"
#include "daemon/declared/to_destroy.h"
#include "daemon/device/device.h"
#include "protocol/value.h"

#include <json.h>

struct search {
    struct rd_difference *difference;
    GHashTable *decided; /* name -> rd_change */
    struct rd_error *error;
};

static void free_change(void *data)
{
    g_autofree struct rd_change *change = data;

    rd_value_clear(rd_set_change_record(), &change->shown);
    g_clear_pointer(&change->old, rd_object_unref);
    json_object_put(change->modification);
    g_free(change->waits_for);
}

static int check_claim(const struct search *search, const struct rd_change *change)
{
    const struct rd_entry *entry = change->entry;
    const struct rd_set *other = rd_set_declaring(entry->name, search->difference->set);

    if (other && !rd_declares_alike(other->declaration, entry)) {
        rd_fail(search->error, EEXIST, "The set \"%s\" declares this name differently.",
                other->name);
        rd_error_hint(search->error, "Change it in that set alone, or give this one another name.");
    } else if (change->old && (change->old->session || change->old->phase != RD_LIVE)) {
        rd_fail(search->error, EEXIST, "The name is taken by %s, which belongs to a connection.",
                change->old->id);
    } else {
        return 0;
    }
    rd_error_field(search->error, "name");
    return rd_entry_blame(entry, search->error);
}

static void wait_for(struct rd_change *change, const char *what)
{
    change->shown.action = RD_WAIT;
    if (!change->waits_for)
        change->waits_for = g_strdup(what);
}

static int follow_outward(const struct search *search, struct rd_change *change,
                          const struct rd_reference *reference)
{
    const struct rd_set *set = search->difference->set;
    struct rd_session admin = {.user = rd_declaring_user(), .role = RD_ADMIN};
    struct rd_object *object = rd_object_find(&admin, reference->text);
    bool is_expected = rd_name_is_expected(reference->text, set);
    bool is_dropped = rd_declaration_find(set->declaration, reference->text) != NULL;

    if (!is_expected && (!object || is_dropped))
        return rd_refuse_dangling(search->difference->declaration, change->entry, reference,
                                  search->error);
    if (is_expected && (!object || rd_object_is_lost(object)))
        wait_for(change, reference->text);
    else
        *reference->slot = object;
    return 0;
}

/* An entry in a region's context waits until the region is registered on its device. */
static void await_lent_context(struct rd_change *change, const struct rd_reference *reference)
{
    const struct rd_object *lender = *reference->slot;
    const char *name = rd_entry_creation(change->entry)->device, *absent = NULL;
    g_auto(rd_error) error = {0};
    struct rd_context *context;

    if (change->shown.action == RD_WAIT || change->entry->kind->lender ||
        reference->field->foreign || !lender || lender->phase != RD_LIVE || !lender->kind->lender)
        return;
    if (lender->kind->lender->lend_context(lender, name ? rd_device_find(name, NULL) : NULL,
                                           &context, &absent, &error) == -ENODEV)
        wait_for(change, absent);
}

/* Points each reference at the object it will mean, or at a stand-in if that is yet to be made. */
static int follow_references(const struct search *search, struct rd_change *change)
{
    const struct rd_entry *entry = change->entry;
    int r = 0;

    rd_entry_point_at_stand_ins(entry);
    for (guint i = 0; r == 0 && i < entry->references->len; i++) {
        const struct rd_reference *reference = rd_entry_reference(entry, i);
        const struct rd_change *target = g_hash_table_lookup(search->decided, reference->text);

        if (!target)
            r = follow_outward(search, change, reference);
        else if (target->shown.action == RD_WAIT)
            wait_for(change, target->waits_for);
        else if (rd_change_makes_object(target))
            entry->stand_ins[i].context = target->new_context;
        else
            *reference->slot = target->old;
        await_lent_context(change, reference);
    }
    return r;
}

static int allow_replacement(const struct search *search, struct rd_change *change)
{
    if (!change->is_adopted || search->difference->force || rd_object_is_lost(change->old))
        return 0;
    /* A set made it, and that set's file changed while the daemon was not running. */
    if (rd_is_disposable(change->old))
        return 0;
    rd_fail(search->error, EEXIST,
            "The name is taken by %s, which no set declares and which would have to be replaced.",
            change->old->id);
    rd_error_hint(search->error, "Choose another name, or force it, which replaces that one.");
    rd_error_field(search->error, "name");
    return rd_entry_blame(change->entry, search->error);
}

/* An existing region goes on serving its remaining devices, so it need not wait for one. */
static bool outlasts_devices(const struct rd_change *change)
{
    return change->entry->kind->lender && rd_entry_object(change->entry);
}

static int allow_wait(const struct search *search, struct rd_change *change)
{
    const struct rd_difference *difference = search->difference;

    change->shown.action = RD_WAIT;
    if (difference->needs_proof && !rd_declares_alike(difference->set->declaration, change->entry))
        return rd_fail(search->error, EAGAIN, "It cannot be tried without %s.", change->waits_for);
    /* Checked now, since after the wait the old object would count as the set's own. */
    return allow_replacement(search, change);
}

static int decide(const struct search *search, const struct rd_entry *entry)
{
    const struct rd_set *set = search->difference->set;
    struct rd_change *change =
        rd_difference_add(search->difference, RD_KEEP, entry, rd_declared_object(entry->name));
    const char *absent = rd_entry_absent_device(entry);
    int r = check_claim(search, change);

    g_hash_table_insert(search->decided, (char *)entry->name, change);
    change->is_adopted = change->old && !rd_declaration_find(set->declaration, entry->name) &&
                         !rd_set_declaring(entry->name, set);
    if (absent)
        wait_for(change, absent);
    if (r == 0)
        r = follow_references(search, change);
    if (r < 0)
        return r;
    if (change->shown.action == RD_WAIT && !outlasts_devices(change))
        return allow_wait(search, change);
    change->shown.action = RD_KEEP;
    rd_compare(change);
    if (change->shown.action != RD_REPLACE)
        return 0;
    if (change->waits_for)
        return allow_wait(search, change);
    change->shown.old_id = g_steal_pointer(&change->shown.id);
    return allow_replacement(search, change);
}

int rd_difference_find(struct rd_difference *difference, struct rd_error *error)
{
    g_autoptr(GHashTable) decided = g_hash_table_new(g_str_hash, g_str_equal);
    struct search search = {difference, decided, error};
    int r = 0;

    difference->changes = g_ptr_array_new_with_free_func(free_change);
    difference->to_destroy = g_ptr_array_new();
    for (size_t i = 0; r == 0 && i < rd_declaration_size(difference->declaration); i++)
        r = decide(&search, difference->declaration->entries->pdata[i]);
    return r < 0 ? r : rd_find_to_destroy(difference, error);
}

void rd_difference_clear(struct rd_difference *difference)
{
    g_clear_pointer(&difference->to_destroy, g_ptr_array_unref);
    g_clear_pointer(&difference->changes, g_ptr_array_unref);
}
