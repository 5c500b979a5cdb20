/* SPDX-License-Identifier: MIT */
/* rdmactl apply: a file of declared objects. */
#include <string.h>
#include <unistd.h>

#include "client/rdmactl/dispatch/command.h"
#include "client/rdmactl/output/render.h"
#include "client/rdmactl/output/views.h"
#include "common/files/document.h"

static int refuse(struct rd_error *error)
{
    fail(EXIT_USAGE, "%s", error->message);
    if (error->data.hint)
        hint("%s", error->data.hint);
    rd_error_clear(error);
    return EXIT_USAGE;
}

/* The request is the file's own object, so the file must not be able to set its options. */
static int check_keys(const struct rd_document *document, struct rd_error *error)
{
    static const char *const options[] = {"dry_run", "force"};

    if (!document->json)
        return rd_fail(error, EINVAL, "%s:1: \"objects\" is required.", document->label);
    for (size_t i = 0; i < G_N_ELEMENTS(options); i++) {
        if (!json_object_object_get_ex(document->json, options[i], NULL))
            continue;
        rd_fail_param(error, options[i], "\"%s\" is not a known field.", options[i]);
        return rd_document_locate(document, error);
    }
    return 0;
}

static int read_set(const char *path, struct rd_document *document)
{
    struct rd_error error = {0};
    int r = strcmp(path, "-") == 0
                ? rd_document_read_fd(document, "standard input", STDIN_FILENO, &error)
                : rd_document_read(document, path, &error);

    return r < 0 || check_keys(document, &error) < 0 ? refuse(&error) : EXIT_OK;
}

/* The set's default name. NULL for a pipe, whose path differs on each run. */
static char *name_from_path(const char *path)
{
    if (strcmp(path, "-") == 0 || g_str_has_prefix(path, "/dev/fd/") ||
        g_str_has_prefix(path, "/proc/self/fd/") || strcmp(path, "/dev/stdin") == 0)
        return NULL;

    char *name = g_path_get_basename(path);
    char *dot = strrchr(name, '.');

    if (dot && dot != name && g_ascii_strncasecmp(dot, ".json", strlen(".json")) == 0)
        *dot = '\0';
    return name;
}

static int send_set(struct session *session, const struct rd_document *document,
                    json_object *options)
{
    g_autofree char *name = name_from_path(member_text(options, "file"));
    g_autoptr(json_object) plan = NULL;
    json_object *params = document->json;

    if (name && !member(params, "name"))
        json_object_object_add(params, "name", json_object_new_string(name));
    EACH_MEMBER (option, options)
        if (strcmp(option.key, "file") != 0)
            json_object_object_add(params, option.key, json_object_get(option.value));
    session->source = document;

    int status = session_call(session, "config.apply", params, &plan);

    session->source = NULL;
    if (status == EXIT_OK && session->json)
        render_json(plan);
    else if (status == EXIT_OK)
        view_set_plan(plan);
    return status;
}

static int run(struct session *session, json_object *options)
{
    struct rd_document document = {0};
    int status = read_set(member_text(options, "file"), &document);

    if (status == EXIT_OK)
        status = send_set(session, &document, options);
    rd_document_clear(&document);
    return status;
}

#define OPTIONS(X) \
    X(STRING, file, "The set's file, or - for standard input", .required = true, \
      .placeholder = "FILE") \
    X(BOOL, dry_run, "Only show the plan, and check it", .short_name = "-n") \
    X(BOOL, force, "Also destroy what holds data, and what others have made on top of the set") \
    X(STRING, name, "Name of the set; by default the one in the file, or the file's own")
RD_PARAMS(apply_options, OPTIONS);

COMMAND(apply) = {
    .name = "apply",
    .summary = "Make the objects of a set what its file declares",
    .params = apply_options_record,
    .positional = {"file"},
    .run = run,
};
