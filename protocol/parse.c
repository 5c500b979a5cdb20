/* SPDX-License-Identifier: MIT */
/* From a frame to a json-c tree. */
#include "protocol/parse.h"

#include <json.h>
#include <string.h>

struct json_tokener *rd_tokener_new(void)
{
    /* json-c counts the innermost scalar as a level. */
    struct json_tokener *tokener = json_tokener_new_ex(RD_FRAMER_MAX_DEPTH + 1);

    if (!tokener)
        g_error("out of memory");
    return tokener;
}

static struct json_object *parse(struct json_tokener *tokener, const char *text, size_t length)
{
    json_tokener_reset(tokener);

    struct json_object *json = json_tokener_parse_ex(tokener, text, (int)length);

    /* A bare number or literal waits for a delimiter. */
    if (json_tokener_get_error(tokener) == json_tokener_continue)
        json = json_tokener_parse_ex(tokener, " ", 1);
    return json;
}

static size_t count_members(struct json_object *json)
{
    size_t count = 0;

    if (json_object_is_type(json, json_type_array)) {
        for (size_t i = 0; i < json_object_array_length(json); i++)
            count += count_members(json_object_array_get_idx(json, i));
    } else if (json_object_is_type(json, json_type_object)) {
        for (struct lh_entry *e = json_object_get_object(json)->head; e; e = e->next)
            count += 1 + count_members(lh_entry_v(e));
    }
    return count;
}

static const char *end_of_string(const char *quote)
{
    const char *at = quote + 1;

    while (*at != '"')
        at += *at == '\\' ? 2 : 1;
    return at + 1;
}

static void free_key_set(void *keys)
{
    g_hash_table_unref(keys);
}

/* The first key that stands twice in one object of this valid JSON. The caller frees it. */
static char *find_duplicate(struct json_tokener *tokener, const char *text, size_t length)
{
    g_autoptr(GPtrArray) open = g_ptr_array_new_with_free_func(free_key_set);
    const char *string = NULL;

    for (const char *at = text; at < text + length; at++) {
        if (*at == '{') {
            g_ptr_array_add(open, g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL));
        } else if (*at == '}') {
            g_ptr_array_remove_index(open, open->len - 1);
        } else if (*at == '"') {
            string = at;
            at = end_of_string(at) - 1;
        } else if (*at == ':' && string) {
            struct json_object *json = parse(tokener, string, end_of_string(string) - string);
            char *key = g_strdup(json ? json_object_get_string(json) : "");

            json_object_put(json);
            if (g_hash_table_contains(open->pdata[open->len - 1], key))
                return key;
            g_hash_table_add(open->pdata[open->len - 1], key);
        }
    }
    return g_strdup("");
}

int rd_parse_frame(struct json_tokener *tokener, const char *text, const struct rd_frame *frame,
                   struct json_object **json, struct rd_error *error)
{
    *json = parse(tokener, text, frame->length);

    enum json_tokener_error outcome = json_tokener_get_error(tokener);

    if (outcome != json_tokener_success)
        return rd_error_set(error, RD_PARSE_ERROR, EBADMSG, "The message cannot be parsed: %s.",
                            json_tokener_error_desc(outcome));
    if (frame->has_nul_key)
        return rd_error_set(error, RD_INVALID_REQUEST, EINVAL, "A key has a NUL in it.");
    if (count_members(*json) == frame->members)
        return 0;

    g_autofree char *key = find_duplicate(tokener, text, frame->length);

    return rd_error_set(error, RD_INVALID_REQUEST, EINVAL,
                        "The key \"%.100s\" stands twice in one object.", key);
}

int rd_parse_document(const char *text, size_t length, struct json_object **json,
                      struct rd_error *error)
{
    struct rd_framer framer = {.limits = {INT32_MAX, RD_FRAMER_MAX_DEPTH, UINT64_MAX}};
    size_t used;
    enum rd_scan scan = rd_framer_scan(&framer, text, length, &used, error);

    *json = NULL;
    if (scan == RD_SCAN_MORE)
        scan = rd_framer_finish(&framer, error);
    if (scan == RD_SCAN_MORE)
        return rd_error_set(error, RD_PARSE_ERROR, EBADMSG, "There is no JSON value.");
    if (scan == RD_SCAN_ERROR)
        return -error->number;
    for (size_t i = used; i < length; i++) {
        if (!text[i] || !strchr(" \t\r\n", text[i]))
            return rd_error_set(error, RD_PARSE_ERROR, EBADMSG,
                                "More follows the JSON value, at offset %zu.", i);
    }

    struct json_tokener *tokener = rd_tokener_new();
    int r = rd_parse_frame(tokener, text + used - framer.frame.length, &framer.frame, json, error);

    json_tokener_free(tokener);
    if (r < 0)
        g_clear_pointer(json, json_object_put);
    return r;
}
