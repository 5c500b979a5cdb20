/* SPDX-License-Identifier: MIT */
/* From the reader's tokens to a json-c tree. */
#include "protocol/tree.h"

#include <json.h>
#include <string.h>

struct builder {
    struct rd_cursor cursor;
    struct rd_error *error; /* keeps the first error */
};

static struct json_object *build_value(struct builder *builder, struct rd_token token);

static struct json_object *allocated(struct json_object *json)
{
    if (!json)
        g_error("out of memory");
    return json;
}

static void wipe_string(struct json_object *json, void *unused G_GNUC_UNUSED)
{
    explicit_bzero((char *)json_object_get_string(json), json_object_get_string_len(json));
}

static struct json_object *new_string(const char *bytes, size_t length)
{
    struct json_object *json = allocated(json_object_new_string_len(bytes, (int)length));

    json_object_set_userdata(json, NULL, wipe_string);
    return json;
}

static struct json_object *build_string(const struct rd_token *token)
{
    /* Megabytes of base64 have no escapes, and should not be held a third time. */
    if (!memchr(token->text, '\\', token->length))
        return new_string(token->text, token->length);

    size_t length;
    g_autofree char *value = rd_token_string(token, &length);
    struct json_object *json = new_string(value, length);

    explicit_bzero(value, length);
    return json;
}

/* An integer beyond 64 bits is clamped, as in json-c's own parser. */
static struct json_object *build_number(const struct rd_token *token)
{
    g_autofree char *text = g_strndup(token->text, token->length);

    /* A double keeps its text, so that a request's id goes back as it came. */
    if (strpbrk(text, ".eE"))
        return json_object_new_double_s(g_ascii_strtod(text, NULL), text);
    if (*text == '-')
        return json_object_new_int64(g_ascii_strtoll(text, NULL, 10));

    uint64_t number = g_ascii_strtoull(text, NULL, 10);

    return number > INT64_MAX ? json_object_new_uint64(number)
                              : json_object_new_int64((int64_t)number);
}

static void add_member(struct builder *builder, struct json_object *object,
                       const struct rd_token *key_token)
{
    size_t length;
    g_autofree char *key = rd_token_string(key_token, &length);
    struct json_object *value = build_value(builder, rd_cursor_next(&builder->cursor));
    int members = json_object_object_length(object);

    if (json_object_object_add(object, key, value) < 0)
        g_error("out of memory");
    if (builder->error->code)
        return;
    if (strlen(key) != length)
        rd_error_set(builder->error, RD_INVALID_REQUEST, EINVAL, "A key has a NUL in it.");
    else if (json_object_object_length(object) == members)
        rd_error_set(builder->error, RD_INVALID_REQUEST, EINVAL,
                     "The key \"%.100s\" stands twice in one object.", key);
}

static struct json_object *build_object(struct builder *builder)
{
    struct json_object *object = allocated(json_object_new_object());

    for (struct rd_token key; (key = rd_cursor_next(&builder->cursor)).type != RD_TOKEN_END;)
        add_member(builder, object, &key);
    return object;
}

static struct json_object *build_array(struct builder *builder)
{
    /* The default has room for 32 items, which would cost more than the reader estimates. */
    struct json_object *array = allocated(json_object_new_array_ext(2));

    for (struct rd_token item; (item = rd_cursor_next(&builder->cursor)).type != RD_TOKEN_END;) {
        if (json_object_array_add(array, build_value(builder, item)) < 0)
            g_error("out of memory");
    }
    return array;
}

/* Builds the value that starts with `token`. */
static struct json_object *build_value(struct builder *builder, struct rd_token token)
{
    switch (token.type) {
    case RD_TOKEN_OBJECT:
        return build_object(builder);
    case RD_TOKEN_ARRAY:
        return build_array(builder);
    case RD_TOKEN_STRING:
        return build_string(&token);
    case RD_TOKEN_NUMBER:
        return allocated(build_number(&token));
    case RD_TOKEN_TRUE:
    case RD_TOKEN_FALSE:
        return allocated(json_object_new_boolean(token.type == RD_TOKEN_TRUE));
    default:
        return NULL;
    }
}

int rd_tree_build(const char *text, const struct rd_frame *frame, struct json_object **json,
                  struct rd_error *error)
{
    struct builder builder = {{text, text + frame->length}, error};

    *json = build_value(&builder, rd_cursor_next(&builder.cursor));
    return error->code ? -error->number : 0;
}

static int copy_node(struct json_object *from, struct json_object *parent, const char *key,
                     size_t index, struct json_object **to)
{
    enum {
        WITH_USERDATA = 2
    };

    if (!json_object_is_type(from, json_type_string))
        return json_c_shallow_copy_default(from, parent, key, index, to);
    *to = new_string(json_object_get_string(from), json_object_get_string_len(from));
    return WITH_USERDATA;
}

struct json_object *rd_json_copy(struct json_object *json)
{
    struct json_object *copy = NULL;

    json_object_deep_copy(json, &copy, copy_node);
    return copy;
}

int rd_tree_parse(const char *text, size_t length, struct json_object **json,
                  struct rd_error *error)
{
    struct rd_reader reader = {.limits = {INT32_MAX, RD_READER_MAX_DEPTH, UINT64_MAX}};
    size_t used;
    enum rd_scan scan = rd_reader_scan(&reader, text, length, &used, error);

    *json = NULL;
    if (scan == RD_SCAN_MORE)
        scan = rd_reader_finish(&reader, error);
    if (scan == RD_SCAN_MORE)
        return rd_error_set(error, RD_PARSE_ERROR, EBADMSG, "There is no JSON value.");
    if (scan == RD_SCAN_ERROR)
        return -error->number;
    for (size_t i = used; i < length; i++) {
        if (!text[i] || !strchr(" \t\r\n", text[i]))
            return rd_error_set(error, RD_PARSE_ERROR, EBADMSG,
                                "More follows the JSON value, at offset %zu.", i);
    }

    int r = rd_tree_build(text + used - reader.frame.length, &reader.frame, json, error);

    if (r < 0)
        g_clear_pointer(json, json_object_put);
    return r;
}
