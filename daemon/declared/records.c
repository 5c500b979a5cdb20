/* SPDX-License-Identifier: MIT */
/* Reading and writing the records of sets, as sets/NAME in the state directory. */
#include "daemon/declared/records.h"

#include "daemon/base/store.h"
#include "daemon/declared/reading.h"
#include "daemon/recovery/loss.h"
#include "protocol/tree.h"

#include <json.h>
#include <string.h>

#define FOLDER "sets"

/* In every body but those of release 0.1.0, where a region was addressed by offsets. */
#define POINTERS_KEY "pointers_by_default"

static bool were_listed;

char *rd_set_record_name(const char *set_name)
{
    return g_strconcat(FOLDER "/", set_name, NULL);
}

static void note_problem(struct rd_set *set, const struct rd_error *error)
{
    set->record_problem = rd_error_text(error);
    rd_set_announce_failure(set, set->record_problem);
}

/* Makes the default of release 0.1.0 explicit. A companion inherits it from its primary. */
static void spell_out_offsets(const struct rd_declaration *declaration, struct json_object *objects)
{
    RD_EACH_IN (rd_entry, entry, declaration->entries) {
        if (entry->kind == rd_kind_find("region") && !rd_entry_anchor(entry))
            json_object_object_add(json_object_array_get_idx(objects, entry->index), "addressing",
                                   json_object_new_string("offsets"));
    }
}

struct rd_declaration *rd_set_record_decode(struct json_object *body, const char *name,
                                            GArray *faults)
{
    struct json_object *text = rd_json_copy(body);
    bool is_current = json_object_object_get(text, POINTERS_KEY) != NULL;

    if (is_current)
        json_object_object_del(text, POINTERS_KEY);

    struct rd_declaration *declaration = rd_declaration_decode(text, name, faults);

    if (declaration && !is_current) {
        spell_out_offsets(declaration, json_object_object_get(text, "objects"));
        rd_declaration_unref(declaration);
        declaration = rd_declaration_decode(text, name, faults);
    }
    json_object_put(text);
    return declaration;
}

void rd_set_record_adopt(struct rd_set *set, struct json_object *body)
{
    g_autofree char *record = rd_set_record_name(set->name);
    g_autoptr(GArray) faults = rd_faults_new();
    struct rd_declaration *declaration =
        body ? rd_set_record_decode(body, set->name, faults) : NULL;

    rd_set_put_in_force(set, declaration);
    set->is_stored = declaration != NULL;
    g_clear_pointer(&set->record_problem, g_free);
    if (faults->len > 0) {
        rd_store_explain_damage(record, &g_array_index(faults, struct rd_error, 0));
        note_problem(set, &g_array_index(faults, struct rd_error, 0));
    }
    rd_declaration_unref(declaration);
}

static void load(const char *record)
{
    struct rd_set *set = rd_set_named(strrchr(record, '/') + 1);
    g_auto(rd_error) error = {0};
    struct json_object *body;

    if (rd_store_read(record, RD_SET_FORMAT, &body, &error) < 0)
        note_problem(set, &error);
    else
        rd_set_record_adopt(set, body);
    json_object_put(body);
}

void rd_records_load(void)
{
    g_auto(rd_error) error = {0};
    g_autoptr(GPtrArray) records = rd_store_list(FOLDER, &error);

    were_listed = !error.code;
    if (!were_listed)
        rd_loss_add(&(struct rd_loss){.state = RD_LOSS_HELD, .reason = error.message});
    for (guint i = 0; i < records->len; i++)
        load(records->pdata[i]);
}

bool rd_records_were_listed(void)
{
    return were_listed;
}

struct json_object *rd_set_record_body(const struct rd_declaration *declaration)
{
    if (!declaration)
        return NULL;

    struct json_object *body = json_object_new_object();

    json_object_object_add(body, POINTERS_KEY, json_object_new_boolean(true));
    json_object_object_add(body, "objects", json_object_get(declaration->objects));
    return body;
}

int rd_set_record_store(const char *record, const char *body, struct rd_error *error)
{
    return body ? rd_store_write(record, RD_SET_FORMAT, body, error)
                : rd_store_remove(record, error);
}
