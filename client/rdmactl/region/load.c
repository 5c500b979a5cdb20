/* SPDX-License-Identifier: MIT */
/*
 * rdmactl region load: create, fill and publish. The region does not persist until it is published,
 * so the daemon clears up after a load that fails or is killed.
 */
#include <infiniband/verbs.h>
#include <string.h>
#include <sys/mman.h>

#include "client/rdmactl/base/schema.h"
#include "client/rdmactl/dispatch/command.h"
#include "client/rdmactl/output/render.h"
#include "client/rdmactl/region/mapping.h"
#include "client/rdmactl/region/progress.h"
#include "client/rdmactl/region/source.h"
#include "protocol/format.h"

static const struct rd_name access_names[] = {
    {"remote_read", IBV_ACCESS_REMOTE_READ},
    {"relaxed_ordering", IBV_ACCESS_RELAXED_ORDERING},
    {0},
};

#define OPTIONS(X) \
    X(REF(region), name, "The region's name", .required = true) \
    X(STRING, file, "A file, a pipe, or - for standard input", .required = true, \
      .placeholder = "FILE") \
    X(BOOL, replace, \
      "If a region has that name, take it over in one step. That region goes with its last " \
      "attacher, and its allow lists hold unless you give one") \
    X(SIZE, size, \
      "How many bytes the input must have. A pipe is then read straight into the region, and " \
      "else held in memory first") \
    X(FLAGS(access_names), access, "What the devices and their peers may do with it", \
      .initial = IBV_ACCESS_REMOTE_READ)
RD_PARAMS(load_options, OPTIONS);

static void add_create_options(json_object *record)
{
    json_object *create = schema_params(schema_find(SCHEMA_METHODS, "region.create"));

    EACH_MEMBER (field, field_members(create))
        if (!field_member(record, field.key) && strcmp(field.key, "persist") != 0)
            json_object_object_add(field_members(record), field.key, json_object_get(field.value));
}

/* *old stays NULL if there is none. Whatever else is wrong, the calls that follow will say. */
static int find_old(struct session *session, const char *name, json_object **old)
{
    json_object *params = json_object_new_object();
    struct rdmad_reply *reply;

    json_object_object_add(params, "id", json_object_new_string(name));
    rdmad_call(session->client, "region.get", params, &reply);
    *old = json_object_get(rdmad_reply_result(reply));
    rdmad_reply_free(reply);
    if (*old && !member_is(*old, "name", name))
        return usage_error("region load takes a bare name of yours, and not '%s'.", name);
    return EXIT_OK;
}

/* Turns the options into the parameters of region.create. */
static void prepare_draft(json_object *params, json_object *old)
{
    json_object_object_del(params, "file");
    json_object_object_del(params, "replace");
    json_object_object_add(params, "persist", json_object_new_boolean(false));
    /* If it has no write access from the start, publishing need not register it again. */
    if (!member(params, "access"))
        json_object_object_add(params, "access", json_tokener_parse("[\"remote_read\"]"));
    if (!old)
        return;
    json_object_object_del(params, "name");
    if (!member(params, "allow") && !member(params, "allow_read") &&
        !member(params, "share_with")) {
        copy_member(params, old, "allow");
        copy_member(params, old, "allow_read");
    }
}

static int create_draft(struct session *session, json_object *params, json_object **draft)
{
    int status = progress_follow_creation(session, member_text(params, "name"));

    if (status == EXIT_OK)
        status = session_call(session, "region.create", params, draft);
    if (status == EXIT_OK)
        progress_unfollow(session);
    return status;
}

static int fill(struct session *session, json_object *draft, const struct source *source)
{
    struct mapping mapping = {0};
    int status = mapping_open(&mapping, session, member_text(draft, "id"), PROT_READ | PROT_WRITE);

    if (status == EXIT_OK)
        status = source_read(source, session, mapping.bytes);
    mapping_close(&mapping);
    return status;
}

/* By name, since another load may have replaced the region that had it at the start. */
static int publish(struct session *session, json_object *draft, json_object *old)
{
    g_autoptr(json_object) params = json_object_new_object();
    g_autoptr(json_object) result = NULL;

    copy_member(params, draft, "id");
    if (old)
        json_object_object_add(params, "replaces", json_object_get(member(old, "name")));

    int status = session_call(session, "region.publish", params, &result);

    if (status == EXIT_OK && session->json)
        render_json(result);
    else if (status == EXIT_OK)
        render_result("region.create", result);
    return status;
}

/*
 * Destroys the unpublished region. The daemon would once the connection closes, but the next
 * command could come before that.
 */
static void discard(struct session *session, json_object *draft)
{
    json_object *params = json_tokener_parse("{\"force\": true}");

    copy_member(params, draft, "id");
    rdmad_call(session->client, "region.destroy", params, NULL);
}

static int load(struct session *session, json_object *params, json_object *old,
                struct source *source)
{
    g_autoptr(json_object) draft = NULL;
    int status = source_measure(source, session);

    if (status != EXIT_OK)
        return status;
    json_object_object_add(params, "size", json_object_new_uint64(source->size));
    prepare_draft(params, old);
    status = create_draft(session, params, &draft);
    if (status != EXIT_OK)
        return status;
    status = fill(session, draft, source);
    source_close(source);
    if (status != EXIT_OK) {
        discard(session, draft);
        return status;
    }
    return publish(session, draft, old);
}

static int check_name_free(json_object *options, json_object *old)
{
    if (!old || member_true(options, "replace"))
        return EXIT_OK;
    fail(EXIT_REFUSED, "The name \"%s\" is taken by %s. (EEXIST)", member_text(old, "name"),
         member_text(old, "id"));
    hint("Add --replace to swap the new version in.");
    return EXIT_REFUSED;
}

static int run(struct session *session, json_object *options)
{
    g_autofree char *path = g_strdup(member_text(options, "file"));
    g_autoptr(json_object) old = NULL;
    struct source source = {.fd = -1};
    uint64_t size = 0;
    int status = mapping_check_local(session, "region load");

    if (member(options, "size") && (!rd_parse_size(member_text(options, "size"), &size) || !size))
        return usage_error("--size takes a number of bytes above 0, such as 4096 or 64MiB.");
    if (status == EXIT_OK)
        status = source_open(&source, path, size);
    if (status == EXIT_OK)
        status = session_connect(session);
    if (status == EXIT_OK)
        status = find_old(session, member_text(options, "name"), &old);
    /* With --json, the daemon's refusal is the one that a script can read. */
    if (status == EXIT_OK && !session->json)
        status = check_name_free(options, old);
    if (status == EXIT_OK)
        status = load(session, options, member_true(options, "replace") ? old : NULL, &source);
    source_close(&source);
    return status;
}

VERB_COMMAND(region_load) = {
    .name = "region load",
    .summary = "Create a region, fill it from a file and publish it",
    .params = load_options_record,
    .positional = {"name", "file"},
    .run = run,
    .add_options = add_create_options,
};
