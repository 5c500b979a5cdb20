/* SPDX-License-Identifier: MIT */
/* Regions in the state directory and the descriptor store. */
#include "daemon/region/record.h"

#include "daemon/base/fd_store.h"
#include "daemon/base/ids.h"
#include "daemon/base/log.h"
#include "daemon/base/store.h"
#include "daemon/base/thread.h"
#include "daemon/recovery/discard.h"
#include "daemon/recovery/loss.h"
#include "daemon/recovery/unkept.h"
#include "daemon/region/attachment.h"
#include "daemon/region/companion.h"
#include "daemon/region/pages.h"
#include "daemon/region/region_object_record.h"
#include "daemon/region/replace.h"
#include "protocol/decode.h"
#include "protocol/encode.h"
#include "protocol/format.h"
#include "protocol/value.h"

#include <inttypes.h>
#include <json.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The version covers the names in the descriptor store too. */
#define FORMAT_VERSION 1
#define FOLDER "regions"
#define UNFINISHED_FOLDER "unfinished"
#define FD_PREFIX "region-"
#define CONTEXT "context-"
#define MEMORY "memory"
/* A companion's memory is named after its primary, in case the companion's record is damaged. */
#define MEMORY_BESIDE MEMORY "-beside-"

#define STORED_REGION(X) \
    X(STRING, name, "Its name", .optional = true) \
    X(U32, owner_uid, "Its owner", .required = true) \
    X(BOOL, owner_is_capped, "Whether that is an admin on the capped socket", .required = true) \
    X(STRUCT(rd_region_params), params, "What it was created with", .required = true) \
    X(SIZE, size, "How many bytes it has", .required = true, .min = 1) \
    X(SIZE, page_size, "Size of its pages", .required = true, .min = 1) \
    X(HEX, address, "Its iova; absent or 0 with offsets") \
    X(STRUCT(rd_region_guests), guests, "Who may attach", .required = true) \
    X(STRUCT(rd_region_publication), publication, "Whether it is published, or replaced") \
    X(LIST(STRUCT(rd_registration_keys)), registrations, "Its devices", .required = true) \
    X(LIST(U32), places, "For each of those, its index among the primary's", .optional = true)
RD_RESULT(stored_region, STORED_REGION);

bool rd_regions_are_kept(void)
{
    return rd_fd_store_is_open() && rd_store_is_open();
}

static char *record_name(uint64_t number)
{
    return g_strdup_printf(FOLDER "/%" PRIu64, number);
}

static char *unfinished_name(uint64_t number)
{
    return g_strdup_printf(UNFINISHED_FOLDER "/%" PRIu64, number);
}

/* The name of an existing region's record. */
static char *live_name(const struct rd_region *region)
{
    g_autofree char *name = record_name(region->object->number);

    if (region->is_draft)
        return unfinished_name(region->object->number);
    return rd_regions_are_kept() ? g_steal_pointer(&name) : rd_unkept_name(name);
}

static char *fd_name(uint64_t number, const char *rest)
{
    return g_strdup_printf(FD_PREFIX "%" PRIu64 "-%s", number, rest);
}

char *rd_record_fd_name(const struct rd_region *region, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *rest = g_strdup_vprintf(format, args);
    va_end(args);
    return fd_name(region->object->number, rest);
}

char *rd_record_context_name(uint64_t number, uint32_t epoch)
{
    g_autofree char *rest = g_strdup_printf(CONTEXT "%u", epoch);

    return fd_name(number, rest);
}

bool rd_record_has_context(uint64_t number, uint32_t epoch)
{
    g_autofree char *name = rd_record_context_name(number, epoch);
    g_autoptr(GPtrArray) names = rd_fd_store_list(name);

    return g_ptr_array_find_with_equal_func(names, name, g_str_equal, NULL);
}

static int write_record(const char *name, const struct rd_region *region,
                        const struct rd_region_params *params, struct rd_error *error)
{
    const struct rd_object *object = region->object;
    g_autoptr(GArray) keys = g_array_new(FALSE, FALSE, sizeof(struct rd_registration_keys));
    g_autoptr(GArray) places = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    g_autoptr(GString) text = g_string_new(NULL);

    RD_EACH_IN (rd_registration, registration, region->registrations) {
        guint place = 0;

        g_ptr_array_find(region->primary->registrations, registration->primary, &place);
        g_array_append_val(keys, registration->keys);
        g_array_append_val(places, place);
    }
    rd_encode(&(struct rd_encoder){.out = text, .format_ref = rd_object_id}, stored_region_record(),
              &(struct stored_region){
                  .name = (char *)rd_replace_stored_name(region),
                  .owner_uid = object->owner->uid,
                  .owner_is_capped = object->owner->is_capped,
                  .params = *params,
                  .size = region->size,
                  .page_size = region->page_size,
                  .address = region->range.start,
                  .guests = rd_region_state(region)->guests,
                  .publication = rd_region_state(region)->publication,
                  .registrations = {(struct rd_registration_keys *)keys->data, keys->len},
                  .places = {(uint32_t *)places->data, places->len},
                  .has_places = rd_region_is_companion(region),
              });
    return rd_store_write(name, FORMAT_VERSION, text->str, error);
}

int rd_record_update(const struct rd_region *region, const struct rd_region_params *params,
                     struct rd_error *error)
{
    rd_assert_on_worker();
    g_autofree char *name = live_name(region);

    if (region->is_draft && !rd_regions_are_kept())
        return 0;
    return write_record(name, region, params, error);
}

int rd_record_commit(struct rd_region *region, struct rd_error *error)
{
    g_autofree char *name = record_name(region->object->number);
    g_autofree char *unfinished = unfinished_name(region->object->number);
    bool was_draft = region->is_draft;

    region->is_draft = was_draft && rd_regions_are_kept();

    int r = rd_record_update(region, rd_region_params(region), error);

    if (r == 0 && region->is_draft)
        r = rd_store_move(unfinished, name, error);
    region->is_draft = was_draft && r < 0;
    return r;
}

static int store_descriptors(struct rd_region *region, struct rd_error *error)
{
    g_autofree char *name =
        rd_region_is_companion(region)
            ? rd_record_fd_name(region, MEMORY_BESIDE "%" PRIu64, region->primary->object->number)
            : rd_record_fd_name(region, MEMORY);
    int r = rd_fd_store_put(name, &region->memory_fd, 1, error);

    RD_EACH_IN (rd_registration, registration, region->registrations) {
        if (r == 0)
            r = rd_registration_keep(registration, error);
    }
    if (r == 0)
        rd_fd_store_flush();
    return r;
}

int rd_record_create(struct rd_region *region, struct rd_error *error)
{
    rd_assert_on_worker();
    g_autofree char *name = record_name(region->object->number);
    g_autofree char *unfinished = unfinished_name(region->object->number);

    if (!rd_regions_are_kept())
        return rd_record_update(region, rd_region_params(region), error);

    int r = write_record(unfinished, region, rd_region_params(region), error);

    if (r == 0)
        r = store_descriptors(region, error);
    return r < 0 || region->is_draft ? r : rd_store_move(unfinished, name, error);
}

int rd_record_remove(const struct rd_region *region, struct rd_error *error)
{
    g_autofree char *name = live_name(region);
    g_autofree char *unfinished = unfinished_name(region->object->number);

    if (rd_regions_are_kept() && rd_store_move(name, unfinished, error) == 0)
        return 0;
    /* Even a full disk must not keep a region from going. */
    rd_error_clear(error);
    return rd_store_remove(name, error);
}

static void drop_descriptors(uint64_t number)
{
    g_autofree char *prefix = fd_name(number, "");
    g_autoptr(GPtrArray) names = rd_fd_store_list(prefix);

    for (guint i = 0; i < names->len; i++)
        rd_fd_store_remove(names->pdata[i]);
}

static void finish_removal(uint64_t number)
{
    g_autofree char *unfinished = unfinished_name(number);

    drop_descriptors(number);
    rd_fd_store_flush();
    rd_store_remove_or_warn(unfinished);
}

void rd_record_drop_descriptors(const struct rd_region *region)
{
    if (rd_regions_are_kept())
        finish_removal(region->object->number);
}

/* A crash between storing a new context and recording it leaves one that nothing refers to. */
static void drop_unclaimed_contexts(const struct rd_region *region)
{
    g_autofree char *prefix = rd_record_fd_name(region, CONTEXT);
    g_autoptr(GPtrArray) names = rd_fd_store_list(prefix);

    for (guint i = 0; i < names->len; i++) {
        int fd = rd_fd_store_take(names->pdata[i]);

        if (fd < 0)
            continue;
        close(fd);
        rd_fd_store_remove(names->pdata[i]);
    }
}

static void adopt(uint64_t number, struct stored_region *stored, struct rd_user *owner, int fd)
{
    /* Release 0.1.0 had only offsets, and stored neither field. */
    RD_SET(&stored->params, addressing, stored->address ? RD_POINTERS : RD_OFFSETS);

    struct rd_object *shared = stored->params.share_with;
    struct rd_object *object =
        rd_object_adopt(&rd_region_kind, number, shared ? shared->lock : NULL, owner, stored->name,
                        rd_value_copy(rd_region_params_record(), &stored->params));
    struct rd_region *region = rd_region_init(object, stored->size, stored->page_size);

    region->memory_fd = fd;
    if (stored->address)
        rd_address_claim(rd_address_space_of_host(), stored->address, stored->size, &region->range);
    rd_region_state(region)->guests = stored->guests;
    stored->guests = (struct rd_region_guests){0};
    rd_region_state(region)->publication = stored->publication;
    stored->publication = (struct rd_region_publication){0};
    for (size_t i = 0; i < stored->registrations.count; i++) {
        struct rd_registration *registration = rd_registration_add(region, NULL, 0);
        struct rd_registration_keys *keys = &stored->registrations.items[i];

        if (shared)
            registration->primary = region->primary->registrations->pdata[stored->places.items[i]];
        registration->keys = *keys;
        registration->was_registered = false;
        keys->device = keys->pci_address = NULL;
        rd_registration_inherit(registration);
    }
    if (shared) {
        rd_edge_add(object, shared, "share_with");
        rd_companion_join(region);
    }
    drop_unclaimed_contexts(region);
    rd_attachments_inherit(region);
    rd_object_settle(object, rd_region_cost(region));
    rd_discard_note_restored(object);
    rd_log(LOG_INFO, "Region %s (%s) is back, with its %s.", rd_region_label(region), object->id,
           rd_format_size(region->size).text);
}

/* Takes the name from an older region, which a replacement that was cut short can leave. */
static void claim_name(const char *name, const struct rd_user *owner)
{
    struct rd_object *older = name ? g_hash_table_lookup(owner->names, name) : NULL;

    if (!older)
        return;
    rd_log(LOG_WARNING, "%s comes back without its name, \"%s\", which a newer region has.",
           older->id, name);
    rd_object_rename(older, NULL);
    g_clear_pointer(&older->first_name, g_free);
}

static bool fits_beside(const struct stored_region *stored, const struct rd_region *primary)
{
    RD_EACH (place, stored->places) {
        if (*place >= primary->registrations->len)
            return false;
    }
    return stored->places.count == stored->registrations.count && !rd_region_is_companion(primary);
}

static int find_primary(const char *name, struct stored_region *stored, const GArray *references,
                        struct rd_error *error)
{
    if (references->len == 0)
        return 0;

    const char *id = g_array_index(references, struct rd_reference, 0).text;
    struct rd_object *primary = rd_object_with_id(id);

    if (!primary || primary->kind != &rd_region_kind)
        return rd_fail(error, ESTALE, "It shares the context of %.100s, which is not there.", id);
    if (!fits_beside(stored, RD_EXTRA_OF(primary, rd_region))) {
        rd_fail(error, EBADMSG, "Its devices are not those of %s.", primary->id);
        return rd_store_explain_damage(name, error);
    }
    stored->params.share_with = primary;
    return 0;
}

static int take_memory(uint64_t number)
{
    g_autofree char *prefix = fd_name(number, MEMORY);
    g_autoptr(GPtrArray) names = rd_fd_store_list(prefix);

    return names->len > 0 ? rd_fd_store_take(names->pdata[0]) : -ENOENT;
}

static void warn_primary(uint64_t number)
{
    g_autofree char *prefix = fd_name(number, MEMORY_BESIDE);
    g_autoptr(GPtrArray) names = rd_fd_store_list(prefix);

    if (names->len == 0)
        return;

    g_autofree char *id = g_strconcat("region:", (char *)names->pdata[0] + strlen(prefix), NULL);
    const struct rd_object *primary = rd_object_with_id(id);

    if (primary)
        RD_EXTRA_OF(primary, rd_region)->has_unrestored_companion = true;
}

static void give_up(uint64_t number)
{
    rd_region_objects_unstore_region(number);
    drop_descriptors(number);
}

/* Reports the region as held. Takes over `memory_fd`, which may be -1, and whose name is a clue. */
static void hold(uint64_t number, const struct stored_region *stored, int memory_fd,
                 const char *reason)
{
    g_autofree char *record = record_name(number);
    g_autofree char *label = memory_fd >= 0 ? rd_pages_label(memory_fd) : NULL;
    /* One without a name is labelled with its id. */
    const char *name = label && !strchr(label, ':') ? label : NULL;

    warn_primary(number);
    rd_loss_add(&(struct rd_loss){
        .kind = rd_region_kind.name,
        .number = number,
        .name = stored ? stored->name : name,
        .owner = stored ? rd_user_of(stored->owner_uid, stored->owner_is_capped) : NULL,
        .state = RD_LOSS_HELD,
        .reason = reason,
        .record = record,
        .scope = memory_fd >= 0 && (stored ? stored->name : name) ? FOLDER : NULL,
        .memory_fd = &memory_fd,
        .give_up = give_up,
    });
}

int rd_record_check_name(const char *name, struct rd_error *error)
{
    rd_assert_on_loop();
    const struct rd_loss_report *held = rd_loss_keeping(FOLDER, name);

    return held ? rd_loss_refuse_name(held, name, error) : 0;
}

static void note_gone(uint64_t number)
{
    g_autofree char *name = record_name(number);

    drop_descriptors(number);
    if (rd_is_discarded(number))
        rd_store_remove_or_warn(name);
    else
        rd_unkept_add(name);
}

/* Takes over *memory_fd if the region comes back. */
static int restore_stored(uint64_t number, struct stored_region *stored, const GArray *references,
                          int *memory_fd, struct rd_error *error)
{
    g_autofree char *name = record_name(number);
    struct rd_user *owner = rd_user_of(stored->owner_uid, stored->owner_is_capped);
    struct stat status;

    /* A daemon started by hand cannot tell what systemd still holds. */
    if (!rd_regions_are_kept() && !rd_host_has_rebooted())
        return rd_fail(error, ESTALE, "This daemon has no descriptor store to take it from.");
    if (*memory_fd < 0) {
        note_gone(number);
        return 0;
    }
    if (fstat(*memory_fd, &status) < 0 || (uint64_t)status.st_size != stored->size) {
        rd_fail(error, EBADMSG, "Its size is not that of the stored memory.");
        return rd_store_explain_damage(name, error);
    }

    int r = find_primary(name, stored, references, error);

    if (r < 0)
        return r;
    if (rd_is_discarded(number))
        g_clear_pointer(&stored->name, g_free);
    claim_name(stored->name, owner);
    adopt(number, stored, owner, *memory_fd);
    *memory_fd = -1;
    return 0;
}

static void restore(uint64_t number)
{
    g_autofree char *name = record_name(number);
    struct stored_region stored = {0};
    g_auto(rd_error) error = {0};
    g_autoptr(GArray) references = rd_references_new();
    struct rd_decoder decoder = {.references = references, .error = &error};
    struct json_object *body; /* the references borrow their text from it */
    int memory_fd = take_memory(number);
    int r = rd_store_read(name, FORMAT_VERSION, &body, &error);

    /* Even an unreadable region keeps its number, and with it its names in both stores. */
    rd_id_pass(RD_OBJECT_NUMBERS, number);

    if (r == 0 && rd_decode(&decoder, stored_region_record(), body, &stored) < 0)
        r = rd_store_explain_damage(name, &error);
    bool is_readable = r == 0;

    if (r == 0)
        r = restore_stored(number, &stored, references, &memory_fd, &error);
    if (r == -ENOENT && memory_fd < 0)
        drop_descriptors(number);
    else if (r == -ENOENT)
        rd_fail(&error, ENOENT, "systemd holds its bytes, but the state directory lacks %s.json.",
                name);
    if (r < 0 && (r != -ENOENT || memory_fd >= 0))
        hold(number, is_readable ? &stored : NULL, memory_fd, error.message);
    json_object_put(body);
    rd_value_clear(stored_region_record(), &stored);
}

/* Takes over `names`, in each of which a number follows the prefix. */
static void collect_numbers(GPtrArray *names, const char *prefix, GArray *numbers)
{
    for (guint i = 0; i < names->len; i++) {
        uint64_t number = g_ascii_strtoull((char *)names->pdata[i] + strlen(prefix), NULL, 10);

        if (number > 0 && number < UINT64_C(1) << 53)
            g_array_append_val(numbers, number);
    }
    g_ptr_array_unref(names);
}

/* Removes the regions whose create or destroy a crash has interrupted. */
static void finish_removals(void)
{
    g_autoptr(GPtrArray) names = rd_store_list(UNFINISHED_FOLDER, NULL);

    for (guint i = 0; i < names->len; i++)
        finish_removal(rd_store_number_of(names->pdata[i]));
}

void rd_records_restore(void)
{
    g_autoptr(GArray) numbers = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    uint64_t previous = 0;

    rd_unkept_load();

    bool knows_store = rd_regions_are_kept() || rd_host_has_rebooted();

    if (knows_store)
        finish_removals();
    /* If the listing fails, the descriptors still name every region that has anything to lose. */
    collect_numbers(rd_store_list(FOLDER, NULL), FOLDER "/", numbers);
    collect_numbers(rd_fd_store_list(FD_PREFIX), FD_PREFIX, numbers);
    g_array_sort(numbers, rd_compare_numbers);
    /* Oldest first, which puts a primary before its companions. */
    for (guint i = 0; i < numbers->len; previous = g_array_index(numbers, uint64_t, i++)) {
        if (g_array_index(numbers, uint64_t, i) != previous)
            restore(g_array_index(numbers, uint64_t, i));
    }
    if (knows_store)
        rd_region_objects_drop_stale();
    rd_replacements_resume();
    rd_unkept_note_boot();
}
