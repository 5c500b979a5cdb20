/* SPDX-License-Identifier: MIT */
/* The numbers of discarded objects, in the record "discarded". */
#include "daemon/recovery/discard.h"

#include "daemon/base/log.h"
#include "daemon/base/store.h"
#include "daemon/base/thread.h"
#include "protocol/encode.h"
#include "protocol/value.h"

#include <json.h>
#include <unistd.h>

#define RECORD "discarded"
#define FORMAT_VERSION 1

#define DISCARDS(X) X(LIST(COUNT), numbers, "Of the objects to destroy", .required = true)
RD_RESULT(discards, DISCARDS);

static GHashTable *numbers;
static bool is_unreadable;
static GQueue restored;

void rd_discard(uint64_t number)
{
    g_hash_table_add(numbers, g_memdup2(&number, sizeof(number)));
}

bool rd_is_discarded(uint64_t number)
{
    return numbers && g_hash_table_contains(numbers, &number);
}

void rd_discards_load(void)
{
    struct discards stored = {0};
    g_auto(rd_error) error = {0};
    int r = rd_store_load(RECORD, FORMAT_VERSION, discards_record(), &stored, &error);

    numbers = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    is_unreadable = r < 0 && r != -ENOENT;
    if (is_unreadable)
        rd_log(LOG_ERR, "%s", error.message);
    for (size_t i = 0; r == 0 && i < stored.numbers.count; i++)
        rd_discard(stored.numbers.items[i]);
    rd_value_clear(discards_record(), &stored);
}

/* The names of all stored objects' records. `error` is set if the list may be incomplete. */
static GPtrArray *object_records(struct rd_error *error)
{
    GPtrArray *records = rd_store_list("regions", error);

    g_ptr_array_extend_and_steal(records, rd_store_list("residents", error->code ? NULL : error));
    return records;
}

static bool has_name_among(const char *record, GHashTable *names)
{
    struct json_object *body = rd_store_peek(record, FORMAT_VERSION);

    const char *name = json_object_get_string(json_object_object_get(body, "name"));
    bool has = name && g_hash_table_contains(names, name) &&
               json_object_get_int64(json_object_object_get(body, "owner_uid")) == geteuid() &&
               !json_object_get_boolean(json_object_object_get(body, "owner_is_capped"));

    json_object_put(body);
    return has;
}

void rd_discard_named(char *const *names, size_t count, uint64_t after)
{
    g_auto(rd_error) error = {0};
    g_autoptr(GPtrArray) records = object_records(&error);
    g_autoptr(GHashTable) wanted = g_hash_table_new(g_str_hash, g_str_equal);

    for (size_t i = 0; i < count; i++)
        g_hash_table_add(wanted, names[i]);
    for (guint i = 0; i < records->len; i++) {
        uint64_t number = rd_store_number_of(records->pdata[i]);

        if (number > after && has_name_among(records->pdata[i], wanted))
            rd_discard(number);
    }
}

/* Those whose objects still have a record, so that the list shrinks to nothing in the end. */
static GArray *numbers_to_keep(void)
{
    GArray *kept = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    g_auto(rd_error) error = {0};
    g_autoptr(GPtrArray) records = object_records(&error);
    g_autoptr(GList) all = error.code ? g_hash_table_get_keys(numbers) : NULL;

    for (const GList *link = all; link; link = link->next)
        g_array_append_vals(kept, link->data, 1);
    for (guint i = 0; !error.code && i < records->len; i++) {
        uint64_t number = rd_store_number_of(records->pdata[i]);

        if (rd_is_discarded(number))
            g_array_append_val(kept, number);
    }
    return kept;
}

void rd_discards_save(void)
{
    if (g_hash_table_size(numbers) == 0 || is_unreadable)
        return;

    g_autoptr(GArray) kept = numbers_to_keep();
    g_autoptr(GString) text = g_string_new(NULL);
    g_auto(rd_error) error = {0};

    if (kept->len == 0)
        return rd_store_remove_or_warn(RECORD);
    rd_encode(&(struct rd_encoder){.out = text}, discards_record(),
              &(struct discards){.numbers = {(uint64_t *)kept->data, kept->len}});
    if (rd_store_write(RECORD, FORMAT_VERSION, text->str, &error) < 0)
        rd_log(LOG_ERR, "%s", error.message);
}

void rd_discard_note_restored(struct rd_object *object)
{
    rd_assert_on_loop();
    if (rd_is_discarded(object->number))
        g_queue_push_tail(&restored, rd_object_ref(object));
}

struct rd_object *rd_discard_take_restored(void)
{
    rd_assert_on_loop();
    return g_queue_pop_tail(&restored);
}
