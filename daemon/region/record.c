/* SPDX-License-Identifier: MIT */
/* Regions in the state directory and the descriptor store. */
#include "daemon/region/record.h"

#include "daemon/core/counter.h"
#include "daemon/fd_store.h"
#include "daemon/log.h"
#include "daemon/region/attachment.h"
#include "daemon/region/resident_record.h"
#include "daemon/store.h"
#include "protocol/decode.h"
#include "protocol/encode.h"
#include "protocol/spelling.h"
#include "protocol/value.h"

#include <inttypes.h>
#include <json.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* It covers the names in the descriptor store too. */
#define FORMAT_VERSION 1
#define FOLDER "regions"
#define FD_PREFIX "region-"

#define STORED_REGION(X) \
    X(STRING, name, "Its name", .optional = true) \
    X(U32, owner_uid, "Its owner", .required = true) \
    X(BOOL, owner_is_capped, "Whether that is an admin on the capped socket", .required = true) \
    X(STRUCT(rd_region_params), params, "What it was created with", .required = true) \
    X(SIZE, size, "How many bytes it has", .required = true, .min = 1) \
    X(SIZE, page_size, "Size of its pages", .required = true, .min = 1) \
    X(STRUCT(rd_region_guests), guests, "Who may attach", .required = true) \
    X(LIST(STRUCT(rd_registration_keys)), registrations, "Its devices", .required = true)
RD_RESULT(stored_region, STORED_REGION);

const struct rd_event_type rd_region_not_restored_event = {
    "region_not_restored", "A stored region cannot be brought back, and is left as it is", LOG_ERR,
    NULL};

bool rd_regions_are_kept(void)
{
    return rd_fd_store_is_open() && rd_store_is_open();
}

static char *record_name(uint64_t number)
{
    return g_strdup_printf(FOLDER "/%" PRIu64, number);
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

bool rd_record_has_context(uint64_t number, uint32_t epoch)
{
    g_autofree char *rest = g_strdup_printf("context-%u", epoch);
    g_autofree char *name = fd_name(number, rest);
    g_autoptr(GPtrArray) names = rd_fd_store_list(name);

    return g_ptr_array_find_with_equal_func(names, name, g_str_equal, NULL);
}

int rd_record_update(const struct rd_region *region, const struct rd_region_params *params,
                     struct rd_error *error)
{
    const struct rd_object *object = region->object;
    g_autoptr(GArray) keys = g_array_new(FALSE, FALSE, sizeof(struct rd_registration_keys));
    g_autofree char *name = record_name(object->number);
    g_autoptr(GString) text = g_string_new(NULL);

    if (!rd_regions_are_kept())
        return 0;
    RD_EACH_IN (rd_registration, registration, region->registrations)
        g_array_append_val(keys, registration->keys);
    rd_encode(&(struct rd_encoder){.out = text}, stored_region_record(),
              &(struct stored_region){
                  .name = object->first_name,
                  .owner_uid = object->owner->uid,
                  .owner_is_capped = object->owner->is_capped,
                  .params = *params,
                  .size = region->size,
                  .page_size = region->page_size,
                  .guests = rd_region_state(region)->guests,
                  .registrations = {(struct rd_registration_keys *)keys->data, keys->len},
              });
    return rd_store_write(name, FORMAT_VERSION, text->str, error);
}

int rd_record_create(struct rd_region *region, struct rd_error *error)
{
    g_autofree char *name = rd_record_fd_name(region, "memory");

    if (!rd_regions_are_kept())
        return 0;

    int r = rd_fd_store_put(name, &region->memory_fd, 1, error);

    RD_EACH_IN (rd_registration, registration, region->registrations) {
        if (r == 0)
            r = rd_registration_keep(registration, error);
    }
    if (r < 0)
        return r;
    rd_fd_store_flush();
    return rd_record_update(region, rd_region_params(region), error);
}

int rd_record_remove(const struct rd_region *region, struct rd_error *error)
{
    g_autofree char *name = record_name(region->object->number);

    return rd_regions_are_kept() ? rd_store_remove(name, error) : 0;
}

static void drop_descriptors(uint64_t number)
{
    g_autofree char *prefix = fd_name(number, "");
    g_autoptr(GPtrArray) names = rd_fd_store_list(prefix);

    for (guint i = 0; i < names->len; i++)
        rd_fd_store_remove(names->pdata[i]);
}

void rd_record_drop_descriptors(const struct rd_region *region)
{
    drop_descriptors(region->object->number);
}

struct rd_user *rd_record_user(uid_t uid, bool is_capped)
{
    struct rd_user *user = rd_user_find(uid, is_capped);
    g_autofree char *login = user ? NULL : rd_login_of(uid);

    return user ? user : rd_user_add(uid, is_capped, login);
}

/* A crash between storing a new context and recording it leaves one that nothing refers to. */
static void drop_unclaimed_contexts(const struct rd_region *region)
{
    g_autofree char *prefix = rd_record_fd_name(region, "context-");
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
    struct rd_object *object =
        rd_object_adopt(&rd_region_kind, number, NULL, owner, stored->name,
                        rd_value_copy(rd_region_params_record(), &stored->params));
    struct rd_region *region = rd_region_init(object, stored->size, stored->page_size);

    region->memory_fd = fd;
    rd_region_state(region)->guests = stored->guests;
    stored->guests = (struct rd_region_guests){0};
    RD_EACH (keys, stored->registrations) {
        struct rd_registration *registration = rd_registration_add(region, NULL, 0);

        registration->keys = *keys;
        registration->was_registered = false;
        keys->device = NULL;
        rd_registration_inherit(registration);
    }
    drop_unclaimed_contexts(region);
    rd_attachments_inherit(region);
    rd_object_settle(object, rd_region_cost(region));
    rd_log(LOG_INFO, "Region %s (%s) is back, with its %s.", rd_region_label(region), object->id,
           rd_spell_size(region->size).text);
}

/* A crash while declared state replaces a region leaves two of one name. */
static void give_up_taken_name(uint64_t number, struct stored_region *stored,
                               const struct rd_user *owner)
{
    if (!stored->name || !g_hash_table_contains(owner->names, stored->name))
        return;
    rd_log(LOG_WARNING,
           "region:%" PRIu64 " comes back without its name, \"%s\", which a newer region has.",
           number, stored->name);
    g_clear_pointer(&stored->name, g_free);
}

static int restore_stored(uint64_t number, struct stored_region *stored, struct rd_error *error)
{
    g_autofree char *name = record_name(number);
    g_autofree char *memory_name = fd_name(number, "memory");
    struct rd_user *owner = rd_record_user(stored->owner_uid, stored->owner_is_capped);
    int fd = rd_fd_store_take(memory_name);
    struct stat status;

    if (fd < 0) {
        rd_log(LOG_NOTICE, "Region %s of %s ended when the service or the host was stopped.",
               stored->name ? stored->name : "without a name", owner->name);
        drop_descriptors(number);
        return rd_store_remove(name, error);
    }
    if (fstat(fd, &status) < 0 || (uint64_t)status.st_size != stored->size) {
        close(fd);
        rd_fail(error, EBADMSG, "Its size is not that of the stored memory.");
        return rd_store_explain_damage(name, error);
    }
    give_up_taken_name(number, stored, owner);
    adopt(number, stored, owner, fd);
    return 0;
}

static void restore(uint64_t number)
{
    g_autofree char *name = record_name(number);
    struct stored_region stored = {0};
    struct rd_error error = {0};
    struct json_object *body;
    int r = rd_store_read(name, FORMAT_VERSION, &body, &error);

    /* Also one that stays unreadable keeps its number, and with it its names in both stores. */
    rd_counter_pass(RD_OBJECT_NUMBERS, number);
    if (r == 0 &&
        rd_decode(&(struct rd_decoder){.error = &error}, stored_region_record(), body, &stored) < 0)
        r = rd_store_explain_damage(name, &error);
    if (r == 0)
        r = restore_stored(number, &stored, &error);
    if (r == -ENOENT)
        drop_descriptors(number);
    else if (r < 0)
        rd_event_emit(&(struct rd_event){.type = &rd_region_not_restored_event},
                      "region:%" PRIu64 " is not restored. %s", number, error.message);
    json_object_put(body);
    rd_value_clear(stored_region_record(), &stored);
    rd_error_clear(&error);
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

void rd_records_restore(void)
{
    g_autoptr(GArray) numbers = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    uint64_t previous = 0;

    /* A daemon started by hand cannot tell what systemd still holds, so it touches nothing. */
    if (!rd_regions_are_kept())
        return;
    collect_numbers(rd_store_list(FOLDER), FOLDER "/", numbers);
    collect_numbers(rd_fd_store_list(FD_PREFIX), FD_PREFIX, numbers);
    g_array_sort(numbers, rd_compare_numbers);
    /* Newest first: of two with one name, that is the one in use. */
    for (guint i = numbers->len; i-- > 0; previous = g_array_index(numbers, uint64_t, i)) {
        if (g_array_index(numbers, uint64_t, i) != previous)
            restore(g_array_index(numbers, uint64_t, i));
    }
    rd_residents_drop_stale();
}
