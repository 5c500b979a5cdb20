/* SPDX-License-Identifier: MIT */
/* The registry, and the methods that every kind gets. */
#include "daemon/core/registry.h"

#include "daemon/core/event.h"
#include "daemon/core/listing.h"
#include "protocol/suggest.h"

#include <string.h>

#define MAX_NAME_LENGTH 100

/* Methods, groups or event types. Each of those structs begins with its name. */
struct catalogue {
    GPtrArray *sorted;
    GHashTable *by_name;
};

static struct catalogue methods, groups, event_types;
static GHashTable *kinds_by_name, *layouts;
static GPtrArray *kinds_with_guests;
static const struct rd_method *context_opener;

static const char *name_of(const void *entry)
{
    return *(const char *const *)entry;
}

static void catalogue_init(struct catalogue *catalogue)
{
    catalogue->sorted = g_ptr_array_new();
    catalogue->by_name = g_hash_table_new(g_str_hash, g_str_equal);
}

static void catalogue_add(struct catalogue *catalogue, const void *entry)
{
    if (!g_hash_table_insert(catalogue->by_name, (void *)name_of(entry), (void *)entry))
        g_error("%s is declared twice", name_of(entry));
    g_ptr_array_add(catalogue->sorted, (void *)entry);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(name_of(*(void *const *)a), name_of(*(void *const *)b));
}

static bool is_placed_by_reference(const struct rd_kind *kind)
{
    RD_EACH_FIELD (field, kind->params()) {
        if (field->type == RD_TYPE_REF && field->required && !field->when && !field->foreign)
            return true;
    }
    return false;
}

static bool keep_for_create(struct rd_field *field, const void *data)
{
    const struct rd_kind *kind = data;

    if (field->type == RD_TYPE_DEVICE)
        field->required = kind->opens_context;
    if (kind->lender && field->type == RD_TYPE_DEVICE)
        return false;
    if (kind->lender && strcmp(field->name, "persist") == 0)
        field->doc = "Keep it when this connection closes, which is the default";
    if (field->type == RD_TYPE_REF && (kind->opens_context || kind->lender))
        return false;
    return (field->type != RD_TYPE_REF && field->type != RD_TYPE_DEVICE) ||
           !is_placed_by_reference(kind);
}

static bool make_optional(struct rd_field *field, const void *data G_GNUC_UNUSED)
{
    field->required = field->always = field->tag = false;
    field->initial = 0;
    field->when = NULL;
    return true;
}

static bool aim_at_kind(struct rd_field *field, const void *kind)
{
    if (field->type == RD_TYPE_REF)
        field->to = name_of(kind);
    return true;
}

static bool keep_for_destroy(struct rd_field *field, const void *data)
{
    const struct rd_kind *kind = data;

    return aim_at_kind(field, kind) && (kind->check_unused || strcmp(field->name, "force") != 0);
}

static bool is_not_in(struct rd_field *field, const void *record)
{
    return !rd_record_find(record, field->name);
}

static struct rd_layout *derive_layout(const struct rd_kind *kind)
{
    const struct rd_record *params = kind->params();
    const char *name = kind->name;
    struct rd_layout *layout = g_new0(struct rd_layout, 1);

    layout->create = rd_record_join(
        name, params, rd_record_derive(name, rd_creation_record(), keep_for_create, kind),
        &layout->creation_offset);
    layout->get = rd_record_derive(name, rd_target_record(), aim_at_kind, kind);
    layout->modify = rd_record_join(name, rd_record_derive(name, params, make_optional, NULL),
                                    layout->get, NULL);
    layout->destroy = rd_record_derive(name, rd_destruction_record(), keep_for_destroy, kind);
    layout->shown_params = rd_record_derive(name, params, is_not_in, kind->state());
    return layout;
}

/* `doc` is followed by the kind's name. */
static const struct rd_method *add_verb(const struct rd_kind *kind, const char *verb,
                                        const char *doc, struct rd_method template)
{
    struct rd_method *method = g_memdup2(&template, sizeof(template));

    method->name = g_strconcat(kind->name, ".", verb, NULL);
    method->doc = g_strconcat(doc, " ", kind->name, NULL);
    method->kind = kind;
    catalogue_add(&methods, method);
    return method;
}

static void add_kind(const struct rd_kind *kind)
{
    struct rd_layout *layout = derive_layout(kind);
    struct rd_group group = {kind->name, kind->doc};
    const struct rd_method *create =
        add_verb(kind, "create", "Create a new",
                 (struct rd_method){.verb = RD_VERB_CREATE, .role = kind->role});

    if (kind->opens_context)
        context_opener = create;
    if (kind->lender)
        g_ptr_array_add(kinds_with_guests, (void *)kind);
    add_verb(kind, "get", "Show one",
             (struct rd_method){.verb = RD_VERB_GET,
                                .role = kind->lender ? RD_OBSERVER : RD_USER,
                                .for_guests = true});
    add_verb(kind, "list", "List every", rd_list_method);
    if (kind->modify)
        add_verb(kind, "modify", "Change a live",
                 (struct rd_method){.verb = RD_VERB_MODIFY, .role = kind->role});
    layout->destroy_method =
        add_verb(kind, "destroy", "Destroy one",
                 (struct rd_method){.verb = RD_VERB_DESTROY, .result = rd_destroyed_record});
    catalogue_add(&groups, g_memdup2(&group, sizeof(group)));
    g_hash_table_insert(kinds_by_name, (void *)kind->name, (void *)kind);
    g_hash_table_insert(layouts, (void *)kind, layout);
}

static void add_module(const struct rd_module *module)
{
    if (module->kind)
        add_kind(module->kind);
    for (const struct rd_group *group = module->groups; group && group->name; group++)
        catalogue_add(&groups, group);
    for (const struct rd_method *method = module->methods; method && method->name; method++)
        catalogue_add(&methods, method);
    for (const struct rd_event_type *const *type = module->events; type && *type; type++)
        catalogue_add(&event_types, *type);
}

void rd_registry_build(const struct rd_module *const *modules)
{
    struct catalogue *catalogues[] = {&methods, &groups, &event_types};

    kinds_by_name = g_hash_table_new(g_str_hash, g_str_equal);
    layouts = g_hash_table_new(NULL, NULL);
    kinds_with_guests = g_ptr_array_new();
    for (size_t i = 0; i < G_N_ELEMENTS(catalogues); i++)
        catalogue_init(catalogues[i]);
    for (; *modules; modules++)
        add_module(*modules);
    for (size_t i = 0; i < G_N_ELEMENTS(catalogues); i++)
        g_ptr_array_sort(catalogues[i]->sorted, compare_names);
}

const struct rd_method *rd_method_find(const char *name, struct rd_error *error)
{
    char start[MAX_NAME_LENGTH + 1];

    /* The name may have megabytes, and its start is enough to tell that it is unknown. */
    *(char *)mempcpy(start, name, strnlen(name, MAX_NAME_LENGTH)) = '\0';

    const struct rd_method *method = g_hash_table_lookup(methods.by_name, start);
    struct rd_suggestion suggestion = {.wrong = start};

    if (method)
        return method;
    for (guint i = 0; i < methods.sorted->len; i++)
        rd_suggestion_offer(&suggestion, name_of(methods.sorted->pdata[i]));
    rd_error_set(error, RD_METHOD_NOT_FOUND, ENOSYS, "There is no method \"%s\".", start);
    if (suggestion.best)
        rd_error_hint(error, "Did you mean \"%s\"?", suggestion.best);
    else
        rd_error_hint(error, "rpc.discover lists them all.");
    return NULL;
}

const struct rd_record *rd_method_params(const struct rd_method *method)
{
    switch (method->verb) {
    case RD_VERB_CREATE:
        return rd_kind_layout(method->kind)->create;
    case RD_VERB_GET:
        return rd_kind_layout(method->kind)->get;
    case RD_VERB_MODIFY:
        return rd_kind_layout(method->kind)->modify;
    case RD_VERB_DESTROY:
        return rd_kind_layout(method->kind)->destroy;
    default:
        return method->params ? method->params() : rd_empty_record();
    }
}

const struct rd_kind *rd_kind_find(const char *name)
{
    return g_hash_table_lookup(kinds_by_name, name);
}

const struct rd_layout *rd_kind_layout(const struct rd_kind *kind)
{
    return g_hash_table_lookup(layouts, kind);
}

const GPtrArray *rd_kinds_with_guests(void)
{
    return kinds_with_guests;
}

const struct rd_method *rd_context_opener(void)
{
    return context_opener;
}

const struct rd_event_type *rd_event_type_find(const char *name)
{
    return g_hash_table_lookup(event_types.by_name, name);
}

const GPtrArray *rd_all_methods(void)
{
    return methods.sorted;
}

const GPtrArray *rd_all_groups(void)
{
    return groups.sorted;
}

const GPtrArray *rd_all_event_types(void)
{
    return event_types.sorted;
}
