/* SPDX-License-Identifier: MIT */
/* The daemon's settings file. */
#include "daemon/base/settings.h"

#include "common/files/document.h"
#include "daemon/base/options.h"
#include "protocol/decode.h"
#include "protocol/value.h"

#include <grp.h>

const struct rd_name rd_log_levels[] = {
    {"error", LOG_ERR}, {"warning", LOG_WARNING}, {"notice", LOG_NOTICE},
    {"info", LOG_INFO}, {"debug", LOG_DEBUG},     {0},
};

static struct rd_settings *current;
static struct rd_role_groups groups;

const struct rd_settings *rd_settings(void)
{
    return current;
}

const struct rd_role_groups *rd_role_groups(void)
{
    return &groups;
}

const char *rd_state_directory(void)
{
    return rd_options()->state_dir ? rd_options()->state_dir : g_getenv("STATE_DIRECTORY");
}

const char *rd_settings_path(void)
{
    return rd_options()->config ? rd_options()->config : RD_CONFIG_DIR "/rdmad.json";
}

/* Large enough for one user to fill each quota, since a pool gives anyone three quarters. */
static void derive_totals(struct rd_limits *limits)
{
    uint64_t memory =
        MIN(limits->input_bytes, UINT64_MAX / 8) + 2 * MIN(limits->message_memory, UINT64_MAX / 8);

    if (!limits->has_total_connections)
        RD_SET(limits, total_connections, MIN(UINT64_C(16) * limits->connections, UINT32_MAX));
    if (!limits->has_total_message_memory)
        RD_SET(limits, total_message_memory, memory + memory / 3);
}

static int decode(struct json_object *json, struct rd_settings *settings, struct rd_error *error)
{
    struct rd_decoder decoder = {.any_case = true, .error = error};
    int r = rd_decode(&decoder, rd_settings_record(), json, settings);

    derive_totals(&settings->limits);
    if (!settings->user_group)
        settings->user_group = g_strdup("rdmad");
    if (!settings->admin_group)
        settings->admin_group = g_strdup("rdmad-admin");
    return r < 0 ? r : rd_good_node_check(&settings->node, error);
}

/* The default groups need not exist. */
static gid_t find_group(const struct rd_document *document, const char *setting, const char *name,
                        bool is_given)
{
    const struct group *group = getgrnam(name);
    guint64 gid;

    if (group)
        return group->gr_gid;
    if (g_ascii_string_to_unsigned(name, 10, 0, RD_NO_GROUP - 1, &gid, NULL))
        return gid;
    if (is_given && !groups.problem) {
        g_autofree char *place = rd_document_place(document, setting);

        groups.problem = g_strdup_printf("%s: \"%s\" is \"%s\", and there is no such group.", place,
                                         setting, name);
    }
    return RD_NO_GROUP;
}

static void find_groups(const struct rd_document *document, const struct rd_settings *settings)
{
    g_clear_pointer(&groups.problem, g_free);
    groups.user =
        find_group(document, "user_group", settings->user_group, settings->has_user_group);
    groups.admin =
        find_group(document, "admin_group", settings->admin_group, settings->has_admin_group);
}

int rd_settings_load(const char *path, bool must_exist, struct rd_error *error)
{
    struct rd_settings *settings = rd_value_new(rd_settings_record());
    struct rd_document document = {0};
    int r = rd_document_read(&document, path, error);

    if (r == -ENOENT && !must_exist) {
        rd_error_clear(error);
        r = decode(NULL, settings, error);
    } else if (r == 0 && decode(document.json, settings, error) < 0) {
        r = rd_document_locate(&document, error);
    }
    rd_value_free(rd_settings_record(), r == 0 ? current : settings);
    if (r == 0) {
        current = settings;
        find_groups(&document, settings);
    }
    rd_document_clear(&document);
    return r;
}
