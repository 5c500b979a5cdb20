/* SPDX-License-Identifier: MIT */
/* The daemon's settings file. */
#include "daemon/settings.h"

#include "protocol/decode.h"
#include "protocol/parse.h"
#include "protocol/value.h"

#include <json.h>

const struct rd_name rd_log_levels[] = {
    {"error", LOG_ERR}, {"warning", LOG_WARNING}, {"notice", LOG_NOTICE},
    {"info", LOG_INFO}, {"debug", LOG_DEBUG},     {0},
};

static struct rd_settings *current;

const struct rd_settings *rd_settings(void)
{
    return current;
}

static int read_json(const char *path, bool must_exist, struct json_object **json,
                     struct rd_error *error)
{
    g_autoptr(GError) problem = NULL;
    g_autofree char *text = NULL;
    size_t length;

    if (g_file_get_contents(path, &text, &length, &problem))
        return rd_parse_document(text, length, json, error);
    if (!must_exist && g_error_matches(problem, G_FILE_ERROR, G_FILE_ERROR_NOENT))
        return 0;
    return rd_fail(error, EIO, "%s.", problem->message);
}

static int decode(struct json_object *json, struct rd_settings *settings, struct rd_error *error)
{
    struct rd_decoder decoder = {.any_case = true, .error = error};
    int r = rd_decode(&decoder, rd_settings_record(), json, settings);

    if (!settings->user_group)
        settings->user_group = g_strdup("rdmad");
    if (!settings->admin_group)
        settings->admin_group = g_strdup("rdmad-admin");
    return r;
}

int rd_settings_load(const char *path, bool must_exist, struct rd_error *error)
{
    struct rd_settings *settings = rd_value_new(rd_settings_record());
    struct json_object *json = NULL;
    int r = read_json(path, must_exist, &json, error);

    if (r == 0)
        r = decode(json, settings, error);
    json_object_put(json);
    rd_value_free(rd_settings_record(), r == 0 ? current : settings);
    if (r == 0)
        current = settings;
    return r;
}
