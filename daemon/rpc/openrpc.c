/* SPDX-License-Identifier: MIT */
/* The OpenRPC document, from the registry, and rpc.discover. */
#include "daemon/rpc/openrpc.h"

#include "daemon/core/event.h"
#include "daemon/core/listing.h"
#include "daemon/core/registry.h"
#include "daemon/core/request.h"
#include "protocol/schema.h"

#include <json.h>
#include <string.h>

static const struct rd_record *object_record(const struct rd_kind *kind)
{
    const struct rd_record *params = rd_kind_layout(kind)->shown_params;
    const struct rd_record *head =
        rd_record_join(kind->name, rd_object_header_record(), params, NULL);

    return rd_record_join(kind->name, head, kind->state(), NULL);
}

static struct json_object *refer_to(struct json_object *components, const struct rd_record *record)
{
    return rd_schema_reference(components, record, RD_OUTPUT);
}

static struct json_object *describe_page(struct json_object *components,
                                         const struct rd_method *method)
{
    const struct rd_record *item = method->kind ? object_record(method->kind) : method->item();
    struct json_object *page = rd_schema_record(components, method->result(), RD_OUTPUT);
    struct json_object *list = NULL;

    json_pointer_get(page, "/properties/items", &list);

    struct json_object *entry = rd_json_add_object(list, "items");

    rd_json_add_string(entry, "x-type", "struct");
    json_object_array_add(rd_json_add_array(entry, "allOf"), refer_to(components, item));
    return page;
}

static struct json_object *describe_result(struct json_object *components,
                                           const struct rd_method *method)
{
    const struct rd_field *target = rd_record_find(rd_method_params(method), "id");
    const struct rd_kind *kind = target ? rd_kind_find(target->to) : method->kind;

    if (method->item)
        return describe_page(components, method);
    if (method->result)
        return refer_to(components, method->result());
    return refer_to(components, kind ? object_record(kind) : rd_empty_record());
}

/* KIND.modify accepts an unmodifiable field with its current value, but the schema omits it. */
static bool is_shown_in_modify(struct rd_field *field, const void *data G_GNUC_UNUSED)
{
    return field->modifiable || field->required;
}

static struct json_object *describe_method(struct json_object *components,
                                           const struct rd_method *method)
{
    const struct rd_record *params = rd_method_params(method);
    struct json_object *json = json_object_new_object();

    if (method->verb == RD_VERB_MODIFY)
        params = rd_record_derive(params->name, params, is_shown_in_modify, NULL);
    rd_json_add_string(json, "name", method->name);
    rd_json_add_string(json, "summary", method->doc);
    rd_json_add_string(json, "x-role", rd_role_name(method->role));
    rd_json_add_string(json, "paramStructure", "by-name");
    json_object_object_add(json, "params", rd_schema_params(components, params));

    struct json_object *result = rd_json_add_object(json, "result");

    rd_json_add_string(result, "name", "result");
    json_object_object_add(result, "schema", describe_result(components, method));
    return json;
}

static struct json_object *add_entry(struct json_object *list, const char *name, const char *doc)
{
    struct json_object *entry = json_object_new_object();

    rd_json_add_string(entry, "name", name);
    rd_json_add_string(entry, "description", doc);
    json_object_array_add(list, entry);
    return entry;
}

static void add_groups(struct json_object *list)
{
    const GPtrArray *groups = rd_all_groups();

    for (guint i = 0; i < groups->len; i++) {
        const struct rd_group *group = groups->pdata[i];

        rd_json_add_bool(add_entry(list, group->name, group->doc), "kind",
                         rd_kind_find(group->name) != NULL);
    }
}

static void add_events(struct json_object *list, struct json_object *components)
{
    const GPtrArray *types = rd_all_event_types();

    for (guint i = 0; i < types->len; i++) {
        const struct rd_event_type *type = types->pdata[i];
        const struct rd_record *record = rd_event_header_record();
        g_autofree char *name = g_strconcat(type->name, "_event", NULL);

        if (type->details)
            record = rd_record_join(name, record, type->details(), NULL);
        json_object_object_add(add_entry(list, type->name, type->doc), "schema",
                               refer_to(components, record));
    }
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(a, b);
}

/* Sorted, so that a new record only adds lines to protocol/openrpc.json. */
static void add_sorted(struct json_object *to, struct json_object *from)
{
    g_autoptr(GList) names = NULL;

    for (struct lh_entry *entry = json_object_get_object(from)->head; entry; entry = entry->next)
        names = g_list_insert_sorted(names, lh_entry_k(entry), compare_keys);
    for (GList *name = names; name; name = name->next)
        json_object_object_add(to, name->data,
                               json_object_get(json_object_object_get(from, name->data)));
}

static struct json_object *build_document(void)
{
    const GPtrArray *methods = rd_all_methods();
    struct json_object *document = json_object_new_object(), *components = json_object_new_object();

    rd_json_add_string(document, "openrpc", "1.3.2");

    struct json_object *info = rd_json_add_object(document, "info");

    rd_json_add_string(info, "title", "rdmad");
    rd_json_add_string(info, "description", "The RDMA control plane of a Linux host");
    rd_json_add_string(info, "version", PACKAGE_VERSION);
    add_groups(rd_json_add_array(document, "x-groups"));

    struct json_object *list = rd_json_add_array(document, "methods");

    for (guint i = 0; i < methods->len; i++)
        json_object_array_add(list, describe_method(components, methods->pdata[i]));
    add_events(rd_json_add_array(document, "x-events"), components);
    json_object_object_add(document, "x-error-data", refer_to(components, rd_error_data_record()));
    add_sorted(rd_json_add_object(rd_json_add_object(document, "components"), "schemas"),
               components);
    json_object_put(components);
    return document;
}

char *rd_openrpc_text(bool is_pretty)
{
    struct json_object *document = build_document();
    int style = is_pretty ? JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED : 0;
    char *text =
        g_strdup(json_object_to_json_string_ext(document, style | JSON_C_TO_STRING_NOSLASHESCAPE));

    json_object_put(document);
    return text;
}

/* Built when it is first asked for, and then shared by all replies. */
static GBytes *schema;
static pthread_once_t schema_once = PTHREAD_ONCE_INIT;
static bool has_schema; /* only the loop's thread uses it */

struct discovery {
    struct rd_job job;
    struct rd_request *request;
};

static void build_schema(void)
{
    char *text = rd_openrpc_text(false);

    schema = g_bytes_new_take(text, strlen(text));
}

static void await_schema(struct rd_job *job G_GNUC_UNUSED)
{
    pthread_once(&schema_once, build_schema);
}

static void answer(struct rd_job *job)
{
    g_autofree struct discovery *discovery = RD_CONTAINER(job, struct discovery, job);

    has_schema = true;
    rd_text_add_block(&discovery->request->text, g_bytes_ref(schema));
    rd_request_answer(discovery->request);
    rd_request_finish(discovery->request);
}

static void discover(struct rd_request *request, const void *params G_GNUC_UNUSED)
{
    struct discovery *discovery = g_new(struct discovery, 1);

    *discovery = (struct discovery){
        {.run = await_schema, .done = answer, .user = request->session->user}, request};
    rd_job_compute(&discovery->job, !has_schema);
}

#define DOCUMENT(X) \
    X(STRING, openrpc, "Version of the OpenRPC specification") \
    X(RAW, info, "The daemon's name and version") \
    X(RAW, methods, "Every method, with its parameters and result") \
    X(RAW, components, "The records that those refer to") \
    X(RAW, groups, "Each prefix of method names, and whether it is a kind", .key = "x-groups") \
    X(RAW, events, "Every event type", .key = "x-events") \
    X(RAW, error_data, "What an error's data may hold", .key = "x-error-data")
RD_RESULT(document, DOCUMENT);

static const struct rd_method methods[] = {
    {
        .name = "rpc.discover",
        .doc = "Describe every method, as an OpenRPC document",
        .result = document_record,
        .role = RD_OBSERVER,
        .start = discover,
    },
    {0},
};

static const struct rd_group groups[] = {{"rpc", "The protocol's description of itself"}, {0}};

RD_MODULE(openrpc, .groups = groups, .methods = methods);
