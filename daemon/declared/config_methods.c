/* SPDX-License-Identifier: MIT */
/* The config methods. */
#include "daemon/base/settings.h"
#include "daemon/declared/export.h"
#include "daemon/declared/queue.h"
#include "daemon/declared/reading.h"
#include "daemon/declared/report.h"
#include "protocol/suggest.h"

#define DEFAULT_NAME "default"

#define MANNER(X) \
    X(BOOL, dry_run, "Only plan and check it, without a call to any device") \
    X(BOOL, force, "Also destroy what holds data, and what others have made on top of the set")
RD_PARAMS(manner, MANNER);

#define SET_APPLICATION(X) \
    X(INLINE(rd_set_text), text, "") \
    X(INLINE(manner), manner, "")
RD_PARAMS(set_application, SET_APPLICATION);

#define SET_CHOICE(X) X(STRING, name, "Name of the set", .required = true)
RD_PARAMS(set_choice, SET_CHOICE);

#define SET_REMOVAL(X) \
    X(INLINE(set_choice), choice, "") \
    X(INLINE(manner), manner, "")
RD_PARAMS(set_removal, SET_REMOVAL);

#define EXPORT_CHOICE(X) \
    X(STRING, name, "Only this set; by default all, and the daemon's user's other named objects")
RD_PARAMS(export_choice, EXPORT_CHOICE);

#define SET_LIST(X) X(LIST(STRUCT(rd_set_status)), items, "The sets, by name")
RD_RESULT(set_list, SET_LIST);

static struct rd_set *find_set(const char *name, struct rd_error *error)
{
    struct rd_set *set = rd_set_find(name);

    if (set)
        return set;

    g_autoptr(GPtrArray) sets = rd_sets();
    struct rd_suggestion suggestion = {.wrong = name};

    for (guint i = 0; i < sets->len; i++)
        rd_suggestion_offer(&suggestion, ((struct rd_set *)sets->pdata[i])->name);
    rd_fail(error, ENOENT, "There is no set \"%.200s\".", name);
    rd_error_field(error, "name");
    if (suggestion.best)
        rd_error_hint(error, "Did you mean \"%s\"?", suggestion.best);
    return NULL;
}

static void refuse(struct rd_request *request)
{
    rd_request_answer(request);
    rd_request_finish(request);
}

/* Takes over `declaration`. */
static void submit(struct rd_request *request, struct rd_set *set,
                   struct rd_declaration *declaration, const struct manner *manner)
{
    if (!set->record_problem || set->file || manner->force)
        return rd_queue_request(request, set, declaration, manner->dry_run, manner->force);
    rd_declaration_unref(declaration);
    rd_fail(&request->error, EEXIST, "This would discard the stored set \"%s\". %s", set->name,
            set->record_problem);
    rd_error_hint(&request->error, "If that is what you want, force it.");
    refuse(request);
}

static void start_apply(struct rd_request *request, const void *params)
{
    const struct set_application *p = params;
    g_autoptr(GArray) faults = rd_faults_new();
    struct rd_declaration *declaration = rd_declaration_new(&p->text, DEFAULT_NAME, faults);

    if (declaration)
        return submit(request, rd_set_named(declaration->name), declaration, &p->manner);
    request->error = g_array_index(faults, struct rd_error, 0);
    g_array_index(faults, struct rd_error, 0) = (struct rd_error){0};
    refuse(request);
}

static void start_removal(struct rd_request *request, const void *params)
{
    const struct set_removal *p = params;
    struct rd_set *set = find_set(p->choice.name, &request->error);

    if (set)
        submit(request, set, NULL, &p->manner);
    else
        refuse(request);
}

static int get(struct rd_call *call)
{
    const struct set_choice *p = RD_PARAMS_OF(call, set_choice);
    const struct rd_set *set = find_set(p->name, call->error);

    if (!set)
        return -ENOENT;
    rd_report_status(set, RD_RESULT_OF(call, rd_set_status));
    return 0;
}

static int list(struct rd_call *call)
{
    g_autoptr(GPtrArray) sets = rd_sets();
    struct set_list *result = RD_RESULT_OF(call, set_list);

    RD_LIST_ALLOCATE(result->items, sets->len);
    for (guint i = 0; i < sets->len; i++)
        rd_report_status(sets->pdata[i], &result->items.items[i]);
    return 0;
}

static int export(struct rd_call *call)
{
    const struct export_choice *p = RD_PARAMS_OF(call, export_choice);
    const struct rd_set *set = p->name ? find_set(p->name, call->error) : NULL;

    if (p->name && !set)
        return -ENOENT;
    rd_export(set, RD_RESULT_OF(call, rd_exported));
    return 0;
}

#define READS .role = RD_ADMIN, .effect = RD_READS, .reply_bytes = 16 * RD_MIB

static const struct rd_method methods[] = {
    {
        .name = "config.apply",
        .doc = "Make a set's objects what it declares; the set is \"" DEFAULT_NAME
               "\" unless it has a name",
        .params = set_application_record,
        .result = rd_set_plan_record,
        .role = RD_ADMIN,
        .start = start_apply,
    },
    {
        .name = "config.remove",
        .doc = "Destroy a set's objects, and forget it",
        .params = set_removal_record,
        .result = rd_set_plan_record,
        .role = RD_ADMIN,
        .start = start_removal,
    },
    {
        .name = "config.export",
        .doc = "Give objects as they are now, in the form that config.apply takes",
        .params = export_choice_record,
        .result = rd_exported_record,
        READS,
        .answer = export,
    },
    {
        .name = "config.get",
        .doc = "Show the status of one set",
        .params = set_choice_record,
        .result = rd_set_status_record,
        READS,
        .answer = get,
    },
    {
        .name = "config.list",
        .doc = "List every set with its status",
        .result = set_list_record,
        READS,
        .answer = list,
    },
    {0},
};

static const struct rd_group groups[] = {
    {"config", "Declared state: sets of objects that return by themselves"}, {0}};

static const struct rd_event_type *const events[] = {&rd_set_failed_event, NULL};

RD_MODULE(config_methods, .groups = groups, .methods = methods, .events = events);
