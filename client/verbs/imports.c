/* SPDX-License-Identifier: MIT */
/* Importing the objects that the daemon keeps in the region's context. */
#include "client/verbs/calls.h"
#include "client/verbs/region.h"
#include "common/exports.h"

#include <stdlib.h>
#include <string.h>

#define DOING "Importing"
#define MAX_EXPORT 1024

struct import {
    struct import *next;
    char *id;
    enum rd_export_kind kind;
    void *object;
};

static struct json_object *request(const struct rdmad_region *region, const char *name)
{
    struct json_object *params = json_object_new_object();

    if (add_param(params, "id", json_object_new_string(region->id)) &&
        add_param(params, "attachment", json_object_new_uint64(region->attachment)) &&
        add_param(params, "object", json_object_new_string(name)))
        return params;
    json_object_put(params);
    return NULL;
}

/* Returns how many bytes it wrote. It stops at the padding, and at MAX_EXPORT. */
static size_t decode_base64(const char *text, uint8_t *bytes)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    unsigned int value = 0, bits = 0;
    size_t length = 0;

    for (const char *digit; *text && (digit = strchr(digits, *text)) && length < MAX_EXPORT;
         text++) {
        value = value << 6 | (digit - digits);
        bits += 6;
        if (bits >= 8) {
            bits -= 8;
            bytes[length++] = value >> bits;
        }
    }
    return length;
}

static int add_import(struct rdmad_region *region, enum rd_export_kind kind,
                      const struct rdmad_reply *reply, struct rdmad_attach_error *error)
{
    _Alignas(max_align_t) uint8_t exported[MAX_EXPORT];

    if (decode_base64(member_text(reply, "export"), exported) != rd_export_size(kind))
        return explain_failure(error, -EPROTO, DOING,
                               "The daemon's libmlx5 exports in another form than this one.");

    struct import *import = malloc(sizeof(*import));
    char *id = import ? strdup(member_text(reply, "id")) : NULL;
    void *object =
        id ? rd_import(kind, region->context, member_number(reply, "handle"), exported) : NULL;

    if (!object) {
        int r = last_error();

        free(id);
        free(import);
        return explain_failure(error, r, DOING, NULL);
    }
    *import = (struct import){region->imports, id, kind, object};
    region->imports = import;
    return 0;
}

static void *find_import(const struct rdmad_region *region, const char *id)
{
    for (const struct import *import = region->imports; import; import = import->next) {
        if (strcmp(import->id, id) == 0)
            return import->object;
    }
    return NULL;
}

static int take_over(struct rdmad_region *region, enum rd_export_kind kind,
                     const struct rdmad_reply *reply, struct rdmad_import *ret,
                     struct rdmad_attach_error *error)
{
    const char *id = member_text(reply, "id");

    if (strcmp(member_text(reply, "kind"), rd_export_name(kind)) != 0)
        return explain_failure(error, -EINVAL, DOING, "The object is of another kind.");
    pthread_mutex_lock(&region->lock);

    int r = find_import(region, id) ? 0 : add_import(region, kind, reply, error);

    if (r == 0)
        *ret = (struct rdmad_import){.object = find_import(region, id),
                                     .offset = member_number(reply, "offset"),
                                     .length = member_number(reply, "length"),
                                     .number = member_number(reply, "number")};
    pthread_mutex_unlock(&region->lock);
    return r;
}

int rdmad_region_import(struct rdmad *client, struct rdmad_region *region,
                        enum rdmad_import_kind kind, const char *name, struct rdmad_import *ret,
                        struct rdmad_attach_error *error)
{
    enum rd_export_kind wanted = (enum rd_export_kind)kind;
    struct rdmad_reply *reply = NULL;

    if (ret)
        *ret = (struct rdmad_import){0};
    if (!region || !name || !ret || (unsigned int)wanted >= RD_EXPORT_KINDS)
        return explain_failure(error, -EINVAL, DOING, NULL);
    if (!region->is_shared)
        return explain_failure(error, -EOPNOTSUPP, DOING, "This attachment shares no context.");
    if (!rd_can_import(wanted))
        return explain_failure(error, -EOPNOTSUPP, DOING,
                               "That needs a library that is built with " RD_EXPORT_RELEASE ".");

    int r = call_daemon(client, "region.export", request(region, name), &reply, error);

    if (r == 0)
        r = take_over(region, wanted, reply, ret, error);
    rdmad_reply_free(reply);
    return r;
}

void drop_imports(struct rdmad_region *region)
{
    for (struct import *import; (import = region->imports);) {
        region->imports = import->next;
        rd_unimport(import->kind, import->object);
        free(import->id);
        free(import);
    }
}
