/* SPDX-License-Identifier: MIT */
/* The JSON-RPC 2.0 envelope. */
#include "protocol/jsonrpc.h"

#include "protocol/writer.h"

#include <json.h>
#include <string.h>

#define MAX_ID 1024

static int invalid(struct rd_error *error, const char *complaint)
{
    return rd_error_set(error, RD_INVALID_REQUEST, EINVAL, "%s.", complaint);
}

/* Whether the reply can repeat it exactly: integers beyond 64 bits were clamped. */
static bool is_usable_id(struct json_object *id)
{
    switch (json_object_get_type(id)) {
    case json_type_int:
        return json_object_get_uint64(id) != UINT64_MAX && json_object_get_int64(id) != INT64_MIN;
    case json_type_string:
        return json_object_get_string_len(id) <= MAX_ID;
    case json_type_double:
    case json_type_null:
        return true;
    default:
        return false;
    }
}

static const char *plain_string(struct json_object *json)
{
    if (!json_object_is_type(json, json_type_string))
        return NULL;

    const char *text = json_object_get_string(json);

    return strlen(text) == (size_t)json_object_get_string_len(json) ? text : NULL;
}

static int read_member(const char *key, struct json_object *value, struct rd_envelope *envelope,
                       struct rd_error *error)
{
    if (strcmp(key, "id") == 0) {
        if (!is_usable_id(value))
            return invalid(error, "\"id\" must be a string of at most 1024 bytes, or a number "
                                  "that fits 64 bits");
        envelope->has_id = true;
        envelope->id = value;
    } else if (strcmp(key, "method") == 0) {
        envelope->method = plain_string(value);
    } else if (strcmp(key, "params") == 0) {
        if (!json_object_is_type(value, json_type_object) &&
            !json_object_is_type(value, json_type_array))
            return invalid(error, "\"params\" must be an object");
        envelope->params = value;
    } else if (strcmp(key, "fds") == 0) {
        int64_t count = json_object_get_int64(value);

        if (!json_object_is_type(value, json_type_int) || count < 0 || count > RD_MAX_MESSAGE_FDS)
            return invalid(error, "\"fds\" must be the number of descriptors sent, at most 253");
        envelope->fd_count = count;
    } else if (strcmp(key, "jsonrpc") != 0) {
        return rd_error_set(error, RD_INVALID_REQUEST, EINVAL,
                            "A request has no member called \"%.100s\".", key);
    }
    return 0;
}

int rd_envelope_read(struct json_object *json, struct rd_envelope *envelope, struct rd_error *error)
{
    int r = 0;

    *envelope = (struct rd_envelope){0};
    if (!json_object_is_type(json, json_type_object))
        return invalid(error, "A request must be an object");
    json_object_object_foreach (json, key, value) {
        if (read_member(key, value, envelope, error) < 0)
            r = -EINVAL;
    }
    if (g_strcmp0(plain_string(json_object_object_get(json, "jsonrpc")), "2.0") != 0)
        return invalid(error, "A request must have \"jsonrpc\": \"2.0\"");
    if (!envelope->method)
        return invalid(error, "A request must name its \"method\" in a string");
    return r;
}

void rd_reply_begin(GString *out, struct json_object *id, const char *member)
{
    rd_write_raw(out, "{\"jsonrpc\":\"2.0\",\"id\":");
    if (json_object_is_type(id, json_type_int) && json_object_get_int64(id) >= 0)
        rd_write_uint(out, json_object_get_uint64(id));
    else
        rd_write_raw(out, json_object_to_json_string_ext(id, JSON_C_TO_STRING_NOSLASHESCAPE));
    rd_write_key(out, member);
}

void rd_reply_end(GString *out, size_t fd_count)
{
    if (fd_count) {
        rd_write_key(out, "fds");
        rd_write_uint(out, fd_count);
    }
    rd_write_close(out, '}');
}

void rd_reply_error(GString *out, struct json_object *id, const struct rd_error *error)
{
    rd_reply_begin(out, id, "error");
    rd_error_encode(error, out);
    rd_reply_end(out, 0);
}

void rd_notification_write(GString *out, const char *method, const char *params_json)
{
    rd_write_raw(out, "{\"jsonrpc\":\"2.0\",\"method\":");
    rd_write_string(out, method);
    rd_write_key(out, "params");
    rd_write_raw(out, params_json);
    g_string_append(out, "}\n");
}
