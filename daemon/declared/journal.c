/* SPDX-License-Identifier: MIT */
/* The journals of applies, as applies/SET in the state directory. */
#include "daemon/declared/journal.h"

#include "daemon/base/ids.h"
#include "daemon/base/log.h"
#include "daemon/base/store.h"
#include "daemon/declared/records.h"
#include "daemon/recovery/discard.h"
#include "daemon/recovery/loss.h"
#include "daemon/region/record.h"
#include "daemon/region/region_object.h"
#include "protocol/value.h"

#include <json.h>
#include <string.h>

#define FOLDER "applies"
#define FORMAT_VERSION 1

#define JOURNAL(X) \
    X(BOOL, committed, "Whether the new set stands") \
    X(LIST(STRING), creates, "Names of the stored objects that the apply makes") \
    X(COUNT, after, "Their numbers are above this") \
    X(LIST(COUNT), destroys, "Numbers of the stored objects that it destroys") \
    X(JSON, record, "The body that the set's record is to have") \
    X(BOOL, removes_record, "Whether the set is to have none") \
    X(JSON, in_force, "The old set, if that came from a file and so has no record") \
    X(BOOL, forced, "Whether an admin has forced it") \
    X(JSON, forced_objects, "The entries that were forced; absent for a removal")
RD_PARAMS(journal, JOURNAL);

/* Takes over `json`, which may be NULL. */
static char *text_of(struct json_object *json)
{
    char *text =
        json ? g_strdup(json_object_to_json_string_ext(json, JSON_C_TO_STRING_PLAIN)) : NULL;

    json_object_put(json);
    return text;
}

/* Includes every kind that can lie in a region's context, since only planning tells if it will. */
static struct json_object *stored_creates(const struct rd_difference *difference)
{
    struct json_object *names = json_object_new_array();

    for (guint i = 0; rd_regions_are_kept() && i < difference->changes->len; i++) {
        const struct rd_change *change = difference->changes->pdata[i];

        if (rd_change_makes_object(change) &&
            (change->entry->kind->lender || change->entry->kind->adopt))
            json_object_array_add(names, json_object_new_string(change->entry->name));
    }
    return names;
}

static struct json_object *stored_destroys(const struct rd_difference *difference)
{
    struct json_object *numbers = json_object_new_array();

    for (guint i = 0; rd_regions_are_kept() && i < difference->to_destroy->len; i++) {
        const struct rd_object *old = ((struct rd_change *)difference->to_destroy->pdata[i])->old;

        if (old->kind->lender || rd_is_region_object(old))
            json_object_array_add(numbers, json_object_new_int64((int64_t)old->number));
    }
    return numbers;
}

static char *uncommitted_text(const struct rd_difference *difference, struct json_object *creates)
{
    const struct rd_set *set = difference->set;
    struct json_object *body = json_object_new_object();

    json_object_object_add(body, "creates", json_object_get(creates));
    json_object_object_add(body, "after",
                           json_object_new_int64((int64_t)rd_id_last(RD_OBJECT_NUMBERS)));
    if (set->is_from_file)
        json_object_object_add(body, "in_force", rd_set_record_body(set->declaration));
    if (difference->force && !set->resumes_force && (set->file || set->is_from_file)) {
        json_object_object_add(body, "forced", json_object_new_boolean(true));
        if (difference->declaration)
            json_object_object_add(body, "forced_objects",
                                   json_object_get(difference->declaration->objects));
    }
    return text_of(body);
}

static char *committed_text(const struct rd_difference *difference, struct json_object *destroys,
                            enum rd_record_change record_change)
{
    struct json_object *body = json_object_new_object();

    json_object_object_add(body, "committed", json_object_new_boolean(true));
    json_object_object_add(body, "destroys", json_object_get(destroys));
    if (record_change == RD_RECORD_IS_WRITTEN)
        json_object_object_add(body, "record", rd_set_record_body(difference->declaration));
    if (record_change == RD_RECORD_IS_REMOVED)
        json_object_object_add(body, "removes_record", json_object_new_boolean(true));
    return text_of(body);
}

static void plan_record(struct rd_journal *journal, const struct rd_difference *difference,
                        enum rd_record_change record_change)
{
    const struct rd_set *set = difference->set;

    if (record_change == RD_RECORD_STAYS)
        return;
    journal->record = rd_set_record_name(set->name);
    if (set->is_stored)
        journal->old_body = text_of(rd_set_record_body(set->declaration));
    if (record_change == RD_RECORD_IS_WRITTEN)
        journal->new_body = text_of(rd_set_record_body(difference->declaration));
}

bool rd_journal_plan(struct rd_journal *journal, const struct rd_difference *difference,
                     enum rd_record_change record_change)
{
    struct json_object *creates = stored_creates(difference),
                       *destroys = stored_destroys(difference);
    bool has_destroys = json_object_array_length(destroys) > 0;

    /* An apply that only adds what a record or a file declares can simply be repeated. */
    if (record_change != RD_RECORD_STAYS || has_destroys || difference->force ||
        difference->strays) {
        journal->name = g_strconcat(FOLDER "/", difference->set->name, NULL);
        if (has_destroys || json_object_array_length(creates) > 0)
            journal->uncommitted = uncommitted_text(difference, creates);
        journal->committed = committed_text(difference, destroys, record_change);
        plan_record(journal, difference, record_change);
    }
    json_object_put(creates);
    json_object_put(destroys);
    return journal->name != NULL;
}

int rd_journal_begin(const struct rd_journal *journal, struct rd_error *error)
{
    if (!journal->uncommitted)
        return rd_store_remove(journal->name, error);
    return rd_store_write(journal->name, FORMAT_VERSION, journal->uncommitted, error);
}

int rd_journal_commit(const struct rd_journal *journal, struct rd_error *error)
{
    g_auto(rd_error) ignored = {0};
    int r = rd_store_write(journal->name, FORMAT_VERSION, journal->committed, error);

    if (r == 0 && journal->record)
        r = rd_set_record_store(journal->record, journal->new_body, error);
    if (r < 0)
        rd_journal_begin(journal, &ignored);
    return r;
}

int rd_journal_undo_commit(const struct rd_journal *journal, struct rd_error *error)
{
    int r = journal->record ? rd_set_record_store(journal->record, journal->old_body, error) : 0;

    return r < 0 ? r : rd_journal_begin(journal, error);
}

void rd_journal_clear(struct rd_journal *journal)
{
    g_free(journal->name);
    g_free(journal->uncommitted);
    g_free(journal->committed);
    g_free(journal->record);
    g_free(journal->old_body);
    g_free(journal->new_body);
    *journal = (struct rd_journal){0};
}

/* False if the set's record cannot be written, so that the journal must be kept in its place. */
static bool roll_forward(struct rd_set *set, const struct journal *stored)
{
    g_autofree char *record = rd_set_record_name(set->name);
    g_autofree char *body = text_of(json_object_get(stored->record));
    g_auto(rd_error) error = {0};

    RD_EACH (number, stored->destroys)
        rd_discard(*number);
    if (!body && !stored->removes_record)
        return true;
    rd_set_record_adopt(set, stored->record);

    int r = rd_set_record_store(record, body, &error);

    if (r < 0)
        rd_log(LOG_ERR, "%s", error.message);
    return r == 0;
}

/* Whether the set's file, or its lack of one, still says what was being forced. */
static bool is_still_wanted(const struct rd_set *set, const struct journal *stored)
{
    if (!stored->forced_objects)
        return rd_set_is_abandoned(set);
    return set->wanted && json_object_equal(set->wanted->objects, stored->forced_objects);
}

static void roll_back(struct rd_set *set, const struct journal *stored)
{
    g_autoptr(GArray) faults = rd_faults_new();
    struct rd_declaration *old =
        stored->in_force ? rd_set_record_decode(stored->in_force, set->name, faults) : NULL;

    rd_discard_named(stored->creates.items, stored->creates.count, stored->after);
    if (old) {
        rd_set_put_in_force(set, old);
        set->is_from_file = true;
    }
    /* The file is applied at start anyway, and without the force it would only fail. */
    set->resumes_force = stored->forced && is_still_wanted(set, stored);
    rd_declaration_unref(old);
}

/* Finishes or undoes the apply. True if the journal can be removed. */
static bool follow(const char *name, const struct journal *stored)
{
    struct rd_set *set = rd_set_named(strrchr(name, '/') + 1);
    bool has_served = true;

    if (stored->committed)
        has_served = roll_forward(set, stored);
    else
        roll_back(set, stored);
    rd_log(LOG_WARNING, "An apply of the set \"%s\" was cut short, and is %s.", set->name,
           stored->committed || set->resumes_force ? "finished now" : "undone");
    rd_set_drop_if_empty(set);
    return has_served;
}

static bool recover(const char *name)
{
    struct journal stored = {0};
    g_auto(rd_error) error = {0};
    int r = rd_store_load(name, FORMAT_VERSION, journal_record(), &stored, &error);

    if (r < 0)
        rd_loss_add(
            &(struct rd_loss){.state = RD_LOSS_HELD, .reason = error.message, .record = name});

    bool has_served = r == 0 && follow(name, &stored);

    rd_value_clear(journal_record(), &stored);
    return has_served;
}

void rd_journals_recover(void)
{
    g_autoptr(GPtrArray) names = rd_store_list(FOLDER, NULL);
    g_autoptr(GPtrArray) served = g_ptr_array_new();

    rd_discards_load();
    for (guint i = 0; i < names->len; i++) {
        if (recover(names->pdata[i]))
            g_ptr_array_add(served, names->pdata[i]);
    }
    /* First, so that another crash finds either the journals or what follows from them. */
    rd_discards_save();
    for (guint i = 0; i < served->len; i++)
        rd_store_remove_or_warn(served->pdata[i]);
}
