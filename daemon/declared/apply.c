/* SPDX-License-Identifier: MIT */
/* The stages of an apply, and restoring the old set after a failure. */
#include "daemon/declared/apply.h"

#include "daemon/base/store.h"
#include "daemon/declared/pending_destroy.h"
#include "daemon/declared/report.h"

static void set_problem(struct rd_set *set, const struct rd_error *error)
{
    g_autofree char *before = set->problem;

    set->problem = rd_error_text(error);
    if (g_strcmp0(before, set->problem) != 0)
        rd_set_announce_failure(set, set->problem);
}

static void report_failure(struct rd_apply *apply)
{
    struct rd_error *error = &apply->change.error;
    const struct rd_declaration *declaration = apply->declaration;

    if (apply->is_answered)
        return;
    apply->is_answered = true;
    if (!apply->request) {
        if (declaration && declaration->source.label)
            rd_document_locate(&declaration->source, error);
        return set_problem(apply->set, error);
    }
    apply->request->error = *error;
    *error = (struct rd_error){.code = error->code, .number = error->number};
    rd_request_answer(apply->request);
}

G_GNUC_PRINTF(2, 3) static void extend_message(struct rd_error *error, const char *format, ...)
{
    GString *message = g_string_new(error->message);
    va_list args;

    va_start(args, format);
    g_string_append_vprintf(message, format, args);
    va_end(args);
    g_free(error->message);
    error->message = g_string_free(message, FALSE);
}

static void note_remade(struct rd_error *error, const struct rd_difference *difference)
{
    GPtrArray *names = g_ptr_array_new();

    RD_EACH_IN (rd_change, change, difference->changes) {
        if (!rd_change_makes_object(change))
            continue;
        extend_message(
            error, "%s%s",
            names->len ? ", " : " The old set stands, with these made anew: ", change->entry->name);
        g_ptr_array_add(names, g_strdup(change->entry->name));
    }
    if (names->len > 0)
        extend_message(error, ".");
    error->data.has_remade = names->len > 0;
    error->data.remade.count = names->len;
    error->data.remade.items = (char **)g_ptr_array_free(names, FALSE);
}

static void end_journal(struct rd_job *job)
{
    const struct rd_apply *apply = RD_CONTAINER(job, struct rd_apply, ending);
    const char *name = apply->change.journal.name;

    /* If both executions have a journal, it is the same record. */
    rd_store_remove_or_warn(name ? name : apply->restoration.journal.name);
}

/* Removes the journal before answering, so that no crash can reverse what the caller is told. */
static void finish(struct rd_apply *apply, rd_job_fn answer)
{
    apply->ending = (struct rd_job){.run = end_journal, .done = answer};
    if (apply->change.journal.name || apply->restoration.journal.name)
        rd_job_start(&apply->ending);
    else
        answer(&apply->ending);
}

static void fail(struct rd_job *job)
{
    struct rd_apply *apply = RD_CONTAINER(job, struct rd_apply, ending);

    report_failure(apply);
    apply->done(apply);
}

static void give_up_on_strays(const GPtrArray *strays)
{
    RD_EACH_IN (rd_object, stray, strays) {
        if (!stray->name)
            rd_pending_destroy_add(stray);
    }
}

static void on_restored(struct rd_execution *restoration)
{
    struct rd_apply *apply = RD_CONTAINER(restoration, struct rd_apply, restoration);
    struct rd_error *error = &apply->change.error;

    if (restoration->error.code) {
        extend_message(error, " The old set could not be put back: %s", restoration->error.message);
        if (apply->request)
            set_problem(apply->set, error);
        give_up_on_strays(apply->change.strays);
    } else {
        rd_report_success(apply->set, &restoration->difference);
        if (apply->change.has_acted)
            note_remade(error, &restoration->difference);
    }
    finish(apply, fail);
}

static void on_timeout(struct rd_apply *apply)
{
    apply->is_overdue = true;
    apply->overdue_changed(apply);
    report_failure(apply);
}

static void on_change_timeout(struct rd_execution *change)
{
    on_timeout(RD_CONTAINER(change, struct rd_apply, change));
}

static void on_restoration_timeout(struct rd_execution *restoration)
{
    on_timeout(RD_CONTAINER(restoration, struct rd_apply, restoration));
}

/* How to restore the set's record, which is already changed if it was a destroy that failed. */
static enum rd_record_change way_back(const struct rd_apply *apply)
{
    if (!apply->change.has_acted || apply->change.record_change == RD_RECORD_STAYS)
        return RD_RECORD_STAYS;
    return apply->set->is_stored ? RD_RECORD_IS_WRITTEN : RD_RECORD_IS_REMOVED;
}

static void on_failure(struct rd_apply *apply)
{
    struct rd_set *set = apply->set;
    /* A file that cannot be applied must not keep the set in force from returning to a device. */
    bool is_in_the_way =
        !apply->request && apply->declaration != set->declaration && !rd_set_is_whole(set);

    apply->is_overdue = false;
    apply->overdue_changed(apply);
    /* If the file merely could not be tried, keep showing the earlier failure. */
    apply->is_answered |=
        apply->change.difference.needs_proof && apply->change.error.number == EAGAIN;
    if (!apply->change.has_acted && !is_in_the_way)
        return finish(apply, fail);
    apply->restoration = (struct rd_execution){
        .difference = {.set = set, .declaration = set->declaration, .strays = apply->change.strays},
        .record_change = way_back(apply),
        .restores = true,
        .timed_out = on_restoration_timeout,
        .done = on_restored,
    };
    rd_execution_start(&apply->restoration);
}

static char *warning_of(const struct rd_apply *apply)
{
    const char *file = apply->set->file;

    if (file)
        return g_strdup_printf("The next reload or restart applies %s to this set again.", file);
    if (apply->declaration && !rd_store_is_open())
        return g_strdup("The daemon has no --state-dir, so a restart will forget this set.");
    return NULL;
}

static void succeed(struct rd_job *job)
{
    struct rd_apply *apply = RD_CONTAINER(job, struct rd_apply, ending);
    struct rd_set *set = apply->set;

    if (apply->request) {
        g_autofree char *warning = warning_of(apply);

        rd_report_plan(&apply->change, warning, apply->request->result);
        rd_request_answer(apply->request);
    }
    if (apply->request && !apply->declaration && !apply->dry_run)
        g_clear_pointer(&set->file, g_free);
    apply->done(apply);
}

static bool will_be_from_file(const struct rd_apply *apply)
{
    if (apply->declaration == apply->set->declaration)
        return apply->set->is_from_file;
    return apply->declaration && (apply->set->file || !apply->request);
}

static enum rd_record_change record_change_of(const struct rd_apply *apply)
{
    const struct rd_set *set = apply->set;

    if (!rd_store_is_open())
        return RD_RECORD_STAYS;
    if (apply->declaration && !apply->is_from_file)
        return apply->request ? RD_RECORD_IS_WRITTEN : RD_RECORD_STAYS;
    if (set->is_stored || (set->record_problem && apply->request && !set->file))
        return RD_RECORD_IS_REMOVED;
    return RD_RECORD_STAYS;
}

static void put_in_force(struct rd_apply *apply)
{
    struct rd_set *set = apply->set;
    enum rd_record_change record_change = apply->change.record_change;
    bool is_new = apply->declaration != set->declaration;

    rd_report_success(set, &apply->change.difference);
    apply->has_news = is_new || rd_count_acts(&apply->change.difference) > 0;
    g_clear_pointer(&set->problem, g_free);
    if (apply->request)
        g_clear_pointer(&set->file_problem, g_free);
    if (apply->request || set->wanted == apply->declaration)
        rd_set_want(set, NULL);
    if (record_change != RD_RECORD_STAYS) {
        set->is_stored = record_change == RD_RECORD_IS_WRITTEN;
        g_clear_pointer(&set->record_problem, g_free);
    }
    if (!is_new)
        return;
    set->is_from_file = apply->is_from_file;
    rd_set_put_in_force(set, apply->declaration);
}

static void on_changed(struct rd_execution *change)
{
    struct rd_apply *apply = RD_CONTAINER(change, struct rd_apply, change);

    if (!apply->request)
        apply->set->resumes_force = false;
    if (change->error.code)
        return on_failure(apply);
    if (!apply->dry_run)
        put_in_force(apply);
    finish(apply, succeed);
}

void rd_apply_start(struct rd_apply *apply)
{
    struct rd_set *set = apply->set;

    if (!apply->request && !rd_set_is_abandoned(set))
        apply->declaration = rd_declaration_ref(set->wanted ? set->wanted : set->declaration);
    apply->is_from_file = will_be_from_file(apply);
    apply->force |= !apply->request && set->resumes_force;
    apply->change = (struct rd_execution){
        .difference = {.set = set, .declaration = apply->declaration, .force = apply->force},
        .dry_run = apply->dry_run,
        .record_change = record_change_of(apply),
        .timed_out = on_change_timeout,
        .done = on_changed,
    };
    /* A file that has failed must not displace the set in force just because its device is away. */
    apply->change.difference.needs_proof =
        !apply->request && set->wanted && set->declaration && set->problem;
    rd_execution_start(&apply->change);
}

void rd_apply_clear(struct rd_apply *apply)
{
    rd_execution_clear(&apply->restoration);
    rd_execution_clear(&apply->change);
    rd_declaration_unref(apply->declaration);
}
