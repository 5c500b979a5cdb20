/* SPDX-License-Identifier: MIT */
/* The records of region objects, as residents/REGION-EPOCH-NUMBER in the state directory. */
#include "daemon/region/region_object_record.h"

#include "daemon/base/ids.h"
#include "daemon/base/log.h"
#include "daemon/base/store.h"
#include "daemon/base/thread.h"
#include "daemon/core/registry.h"
#include "daemon/recovery/discard.h"
#include "daemon/recovery/loss.h"
#include "daemon/recovery/unkept.h"
#include "daemon/region/record.h"
#include "protocol/decode.h"
#include "protocol/encode.h"
#include "protocol/value.h"
#include "protocol/writer.h"

#include <inttypes.h>
#include <json.h>
#include <string.h>

#define FORMAT_VERSION 1
#define FOLDER "residents"

#define OBJECT_HEADER(X) \
    X(STRING, kind, "Its kind", .required = true) \
    X(STRING, name, "The name that it was created with") \
    X(U32, owner_uid, "Its owner", .required = true) \
    X(BOOL, owner_is_capped, "Whether that is an admin on the capped socket", .always = true) \
    X(BOOL, was_declared, "Whether a set made it", .always = true) \
    X(U32, handle_type, "The kernel's type of object", .required = true, .max = UINT16_MAX) \
    X(U32, handle, "The kernel's handle", .required = true)
RD_PARAMS(object_header, OBJECT_HEADER);

#define STORED_OBJECT(X) \
    X(INLINE(object_header), header, "") \
    X(JSON, params, "Its parameters, with ids for references", .required = true) \
    X(JSON, state, "What the device reported", .required = true)
RD_PARAMS(stored_object, STORED_OBJECT);

static char *record_prefix(const struct rd_registration *home)
{
    return g_strdup_printf(FOLDER "/%" PRIu64 "-%u-", home->region->object->number,
                           home->keys.epoch);
}

static char *record_name(const struct rd_registration *home, uint64_t number)
{
    g_autofree char *prefix = record_prefix(home);

    return g_strdup_printf("%s%" PRIu64, prefix, number);
}

static struct object_header header_of(const struct rd_region_object *kept)
{
    const struct rd_object *object = kept->object;
    struct object_header header = {.name = object->first_name,
                                   .has_name = object->first_name != NULL};

    RD_SET(&header, kind, (char *)object->kind->name);
    RD_SET(&header, owner_uid, object->owner->uid);
    RD_SET(&header, owner_is_capped, object->owner->is_capped);
    RD_SET(&header, was_declared, kept->was_declared);
    RD_SET(&header, handle_type, kept->handle.type);
    RD_SET(&header, handle, kept->handle.number);
    return header;
}

int rd_region_object_store(const struct rd_registration *home, const struct rd_region_object *kept,
                           const void *params, struct rd_error *error)
{
    rd_assert_on_worker();
    const struct rd_object *object = kept->object;
    struct object_header header = header_of(kept);
    g_autofree char *name = record_name(home, object->number);
    g_autoptr(GString) text = g_string_new(NULL);
    struct rd_encoder encoder = {.out = text, .format_ref = rd_object_id};

    if (!rd_regions_are_kept())
        return 0;
    rd_write_open(text, '{');
    rd_encode_members(&encoder, object_header_record(), &header);
    rd_write_key(text, "params");
    rd_encode(&encoder, object->kind->params(), params);
    rd_write_key(text, "state");
    rd_encode(&encoder, object->kind->state(), object->state);
    rd_write_close(text, '}');
    return rd_store_write(name, FORMAT_VERSION, text->str, error);
}

void rd_region_object_unstore(const struct rd_registration *home, uint64_t number)
{
    rd_assert_on_worker();
    g_autofree char *name = record_name(home, number);

    if (rd_regions_are_kept())
        rd_store_remove_or_warn(name);
}

/* A set makes its objects again, so of those only device memory loses anything. */
static bool is_worth_reporting(uint64_t number, bool was_declared, uint32_t handle_type)
{
    return !rd_is_discarded(number) && (!was_declared || handle_type == UVERBS_OBJECT_DM);
}

void rd_region_object_note_gone(const struct rd_registration *home,
                                const struct rd_region_object *kept)
{
    uint64_t number = kept->object->number;
    g_autofree char *name = record_name(home, number);

    if (is_worth_reporting(number, kept->was_declared, kept->handle.type))
        rd_unkept_add_from_job(name);
    else
        rd_store_remove_or_warn(name);
}

/* Oldest first, which puts each after what it refers to. `error` is as for rd_store_list(). */
static GArray *stored_numbers(const struct rd_registration *home, struct rd_error *error)
{
    GArray *numbers = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    g_autoptr(GPtrArray) names = rd_store_list(FOLDER, error);
    g_autofree char *prefix = record_prefix(home);
    guint64 number;

    for (guint i = 0; i < names->len; i++) {
        const char *name = names->pdata[i];

        if (g_str_has_prefix(name, prefix) &&
            g_ascii_string_to_unsigned(name + strlen(prefix), 10, 1, UINT64_C(1) << 53, &number,
                                       NULL))
            g_array_append_val(numbers, number);
    }
    g_array_sort(numbers, rd_compare_numbers);
    return numbers;
}

void rd_region_objects_unstore_all(const struct rd_registration *home)
{
    rd_assert_on_worker();
    g_autoptr(GArray) numbers = stored_numbers(home, NULL);

    for (guint i = 0; i < numbers->len; i++)
        rd_region_object_unstore(home, g_array_index(numbers, uint64_t, i));
}

void rd_region_objects_unstore_region(uint64_t number)
{
    rd_assert_on_worker();
    g_autoptr(GPtrArray) names = rd_store_list(FOLDER, NULL);
    g_autofree char *prefix = g_strdup_printf(FOLDER "/%" PRIu64 "-", number);

    for (guint i = 0; i < names->len; i++) {
        if (g_str_has_prefix(names->pdata[i], prefix))
            rd_store_remove_or_warn(names->pdata[i]);
    }
}

static bool is_of_kind(const struct rd_object *object, const char *kind)
{
    return strcmp(kind, "any") == 0 || strcmp(kind, object->kind->name) == 0;
}

static int resolve(const struct rd_registration *home, const GArray *references,
                   struct rd_error *error)
{
    RD_EACH_OF (rd_reference, reference, references) {
        struct rd_object *used = rd_object_with_id(reference->text);

        if (!used || !is_of_kind(used, reference->field->to) ||
            (used->context != home->context && used->lock != home->context->lock->outer))
            return rd_fail(error, EBADMSG, "Its %s, %.100s, is not there.", reference->path,
                           reference->text);
        *reference->slot = used;
    }
    return 0;
}

/* The name that the object gets back, or NULL. Of two in one context, the newer keeps it. */
static const char *claim_name(const struct rd_registration *home, const struct rd_user *owner,
                              uint64_t number, const char *name)
{
    if (!name || rd_is_discarded(number))
        return NULL;

    struct rd_object *holder = g_hash_table_lookup(owner->names, name);

    if (!holder)
        return name;
    if (holder->context != home->context) {
        rd_log(LOG_WARNING, "Object %" PRIu64 " comes back without its name, \"%s\", which %s has.",
               number, name, holder->id);
        return NULL;
    }
    rd_log(LOG_WARNING, "%s comes back without its name, \"%s\", which a newer object has.",
           holder->id, name);
    rd_object_rename(holder, NULL);
    return name;
}

/* Takes over `params` and `state`. */
static void enter(struct rd_registration *home, const struct rd_kind *kind, uint64_t number,
                  const struct object_header *header, void *params, void *state,
                  const GArray *references)
{
    struct rd_user *owner = rd_user_of(header->owner_uid, header->owner_is_capped);
    struct rd_object *object =
        rd_object_adopt(kind, number, home->context->lock, owner,
                        claim_name(home, owner, number, header->name), params);
    struct rd_region_object kept = {object,
                                    {header->handle_type, header->handle},
                                    header->was_declared,
                                    .is_missing = true,
                                    .is_sought = true};

    rd_value_free(kind->state(), object->state);
    object->state = state;
    object->was_declared = header->was_declared;
    g_ptr_array_add(home->objects, g_memdup2(&kept, sizeof(kept)));
    RD_EACH_OF (rd_reference, reference, references)
        rd_edge_add(object, *reference->slot, reference->field->name);
}

static int plan_stored(struct rd_registration *home, uint64_t number,
                       const struct stored_object *stored, struct rd_error *error)
{
    const struct rd_kind *kind = rd_kind_find(stored->header.kind);

    if (!kind || !kind->adopt)
        return rd_fail(error, EBADMSG, "This release cannot adopt its kind.");

    g_autoptr(GArray) references = rd_references_new();
    struct rd_decoder decoder = {.references = references, .error = error};
    void *params = rd_value_new(kind->params()), *state = rd_value_new(kind->state());
    int r = rd_decode(&decoder, kind->params(), stored->params, params);

    if (r == 0)
        r = rd_decode(&decoder, kind->state(), stored->state, state);
    if (r == 0)
        r = resolve(home, references, error);
    if (r < 0) {
        rd_value_free(kind->params(), params);
        rd_value_free(kind->state(), state);
        return r;
    }
    enter(home, kind, number, &stored->header, params, state, references);
    return 0;
}

/* `header` is NULL if it is unknown, and `number` 0 for all of the context's records. */
static void hold(const struct rd_registration *home, uint64_t number,
                 const struct object_header *header, const char *reason)
{
    g_autofree char *record = number ? record_name(home, number) : NULL;
    g_autofree char *scope = record_prefix(home);

    rd_loss_add(&(struct rd_loss){
        .kind = header && rd_kind_find(header->kind) ? header->kind : NULL,
        .number = number,
        .name = header ? header->name : NULL,
        .owner = header ? rd_user_of(header->owner_uid, header->owner_is_capped)
                        : home->region->object->owner,
        .state = RD_LOSS_HELD,
        .reason = reason,
        .record = record,
        .scope = !header || header->name ? scope : NULL,
    });
}

void rd_region_object_hold(const struct rd_registration *home, const struct rd_region_object *kept)
{
    rd_assert_on_loop();
    struct object_header header = header_of(kept);

    hold(home, kept->object->number, &header, kept->problem);
}

int rd_region_object_check_name(struct rd_call *call)
{
    const struct rd_object *object = call->object;
    const struct rd_registration *home =
        rd_is_region_object(object) && !call->changes ? rd_region_object_home(object) : NULL;
    g_autofree char *scope = home ? record_prefix(home) : NULL;
    const struct rd_loss_report *held = home ? rd_loss_keeping(scope, object->name) : NULL;

    return held ? rd_loss_refuse_name(held, object->name, call->error) : 0;
}

static void plan(struct rd_registration *home, uint64_t number)
{
    g_autofree char *name = record_name(home, number);
    struct stored_object stored = {0};
    g_auto(rd_error) error = {0};
    int r = rd_store_load(name, FORMAT_VERSION, stored_object_record(), &stored, &error);

    rd_id_pass(RD_OBJECT_NUMBERS, number);

    bool is_readable = r == 0;

    if (r == 0 && plan_stored(home, number, &stored, &error) < 0)
        r = rd_store_explain_damage(name, &error);
    if (r < 0) {
        home->has_unreadable_objects = true;
        hold(home, number, is_readable ? &stored.header : NULL, error.message);
    }
    rd_value_clear(stored_object_record(), &stored);
}

void rd_region_objects_plan(struct rd_registration *home)
{
    rd_assert_on_loop();
    g_auto(rd_error) error = {0};
    g_autoptr(GArray) numbers = stored_numbers(home, &error);
    g_autofree char *scope = record_prefix(home);

    rd_losses_withdraw(scope);
    if (error.code) {
        home->has_unreadable_objects = true;
        hold(home, 0, NULL, error.message);
    }
    for (guint i = 0; i < numbers->len; i++)
        plan(home, g_array_index(numbers, uint64_t, i));
}

static void note_stale(const char *name)
{
    struct json_object *body = rd_store_peek(name, FORMAT_VERSION);
    if (is_worth_reporting(rd_store_number_of(name),
                           json_object_get_boolean(json_object_object_get(body, "was_declared")),
                           json_object_get_int(json_object_object_get(body, "handle_type"))))
        rd_unkept_add(name);
    else
        rd_store_remove_or_warn(name);
    json_object_put(body);
}

void rd_region_objects_drop_stale(void)
{
    g_autoptr(GPtrArray) names = rd_store_list(FOLDER, NULL);

    for (guint i = 0; i < names->len; i++) {
        char *rest = (char *)names->pdata[i] + strlen(FOLDER "/");
        uint64_t region = g_ascii_strtoull(rest, &rest, 10);

        if (*rest == '-' && !rd_record_has_context(region, g_ascii_strtoull(rest + 1, NULL, 10)))
            note_stale(names->pdata[i]);
    }
}
