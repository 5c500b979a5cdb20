/* SPDX-License-Identifier: MIT */
/* The records of objects that have gone, and telling a reboot from a loss. */
#include "daemon/recovery/unkept.h"

#include "daemon/base/ids.h"
#include "daemon/base/job.h"
#include "daemon/base/log.h"
#include "daemon/base/store.h"
#include "daemon/base/thread.h"
#include "daemon/recovery/loss.h"

#include <json.h>
#include <string.h>

#define FOLDER "unkept"
#define BOOT_RECORD "boot"
#define FORMAT_VERSION 1

static enum {
    SAME_BOOT,
    EARLIER_BOOT,
    UNKNOWN_BOOT, /* there is no record of it */
} last_run;

char *rd_unkept_name(const char *record)
{
    return g_strconcat(FOLDER, strrchr(record, '/'), NULL);
}

static const char *text_member(struct json_object *body, const char *key)
{
    return json_object_get_string(json_object_object_get(body, key));
}

static const char *reason_for(const struct rd_loss *loss, bool is_region)
{
    if (loss->state == RD_LOSS_ENDED)
        return "It ended when the host was stopped.";
    if (is_region)
        return "The service was stopped, or no descriptor store kept its bytes over a restart.";
    return "Its region's context has gone, or no longer has it.";
}

/* It takes what it can from the record, since a damaged one is no reason to be silent. */
static void report(const char *record)
{
    bool is_region = !strchr(record, '-');
    struct json_object *body = rd_store_peek(record, FORMAT_VERSION);

    struct json_object *uid = json_object_object_get(body, "owner_uid");
    bool is_capped = json_object_get_boolean(json_object_object_get(body, "owner_is_capped"));
    struct rd_loss loss = {
        .kind = is_region ? "region" : text_member(body, "kind"),
        .number = rd_store_number_of(record),
        .name = text_member(body, "name"),
        .owner = uid ? rd_user_of(json_object_get_int64(uid), is_capped) : NULL,
        .state = last_run == SAME_BOOT ? RD_LOSS_GONE : RD_LOSS_ENDED,
        .record = record,
    };

    loss.reason = reason_for(&loss, is_region);
    rd_id_pass(RD_OBJECT_NUMBERS, loss.number);
    rd_loss_add(&loss);
    if (loss.state == RD_LOSS_ENDED)
        rd_store_remove_or_warn(record);
    json_object_put(body);
}

/* Returns the record's name afterwards, which is the old one if the move failed. */
static char *move(const char *record)
{
    g_autofree char *name = rd_unkept_name(record);
    g_auto(rd_error) error = {0};
    int r = rd_store_move(record, name, &error);

    if (r < 0)
        rd_log(LOG_WARNING, "%s", error.message);
    return g_strdup(r < 0 ? record : name);
}

static void report_and_free(void *record)
{
    report(record);
    g_free(record);
}

void rd_unkept_add(const char *record)
{
    rd_assert_on_loop();
    report_and_free(move(record));
}

void rd_unkept_add_from_job(const char *record)
{
    rd_job_post(report_and_free, move(record));
}

static char *this_boot(void)
{
    char *id = NULL;

    if (!g_file_get_contents("/proc/sys/kernel/random/boot_id", &id, NULL, NULL))
        return g_strdup("");
    return g_strchomp(id);
}

void rd_unkept_load(void)
{
    g_autofree char *boot = this_boot();
    g_autoptr(GPtrArray) records = rd_store_list(FOLDER, NULL);
    struct json_object *body = rd_store_peek(BOOT_RECORD, FORMAT_VERSION);
    if (text_member(body, "id"))
        last_run = g_str_equal(text_member(body, "id"), boot) ? SAME_BOOT : EARLIER_BOOT;
    else
        last_run = UNKNOWN_BOOT;
    for (guint i = 0; i < records->len; i++)
        report(records->pdata[i]);
    json_object_put(body);
}

bool rd_host_has_rebooted(void)
{
    return last_run == EARLIER_BOOT;
}

void rd_unkept_note_boot(void)
{
    g_autofree char *boot = this_boot();
    g_autofree char *body = g_strdup_printf("{\"id\":\"%s\"}", boot);
    g_auto(rd_error) error = {0};

    if (last_run != SAME_BOOT && rd_store_write(BOOT_RECORD, FORMAT_VERSION, body, &error) < 0)
        rd_log(LOG_WARNING, "%s The next start will take a loss for a reboot.", error.message);
    last_run = SAME_BOOT;
}
