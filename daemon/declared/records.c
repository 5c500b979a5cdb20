/* SPDX-License-Identifier: MIT */
/* Sets that were applied by hand, in the state directory. */
#include "daemon/declared/records.h"

#include "daemon/log.h"
#include "daemon/store.h"

#include <json.h>
#include <string.h>

#define FOLDER "sets"

static bool were_listed;

static void load(const char *record)
{
    const char *name = strrchr(record, '/') + 1;
    struct rd_set *set = rd_set_named(name);
    g_autoptr(GArray) faults = rd_faults_new();
    struct json_object *body = NULL;
    struct rd_error error = {0};

    if (rd_store_read(record, RD_SET_FORMAT, &body, &error) < 0)
        g_array_append_val(faults, error);
    else if (!(set->declaration = rd_declaration_decode(body, name, faults)))
        rd_store_explain_damage(record, &g_array_index(faults, struct rd_error, 0));
    json_object_put(body);
    set->is_stored = set->has_record = set->declaration != NULL;
    if (set->is_stored)
        return;
    set->record_problem = rd_error_text(&g_array_index(faults, struct rd_error, 0));
    rd_log(LOG_ERR, "The set \"%s\" does not come back: %s", name, set->record_problem);
}

void rd_records_load(void)
{
    struct rd_error error = {0};
    g_autoptr(GPtrArray) records = rd_store_list(FOLDER, &error);

    were_listed = !error.code;
    if (!were_listed)
        rd_log(LOG_ERR, "The sets that were applied by hand do not come back: %s", error.message);
    for (guint i = 0; i < records->len; i++)
        load(records->pdata[i]);
    rd_error_clear(&error);
}

bool rd_records_were_listed(void)
{
    return were_listed;
}

static void run_update(struct rd_job *job)
{
    struct rd_record_update *update = RD_CONTAINER(job, struct rd_record_update, job);

    if (update->body)
        rd_store_write(update->name, RD_SET_FORMAT, update->body, &update->error);
    else
        rd_store_remove(update->name, &update->error);
    g_clear_pointer(&update->name, g_free);
    g_clear_pointer(&update->body, g_free);
}

void rd_record_update_start(struct rd_record_update *update, const struct rd_set *set,
                            const struct rd_declaration *declaration, rd_job_fn done)
{
    update->name = g_strconcat(FOLDER "/", set->name, NULL);
    if (declaration)
        update->body = g_strdup_printf(
            "{\"objects\":%s}",
            json_object_to_json_string_ext(declaration->objects, JSON_C_TO_STRING_PLAIN));
    update->job = (struct rd_job){.run = run_update, .done = done};
    rd_job_start(&update->job);
}
