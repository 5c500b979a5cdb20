/* SPDX-License-Identifier: MIT */
/* Shorthands for reading json-c trees. Each takes NULL, or a value of another type, as empty. */
#pragma once

#include <glib.h>
#include <json.h>
#include <stdbool.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_object, json_object_put)

/* The state of a loop over an array or an object. */
struct json_cursor {
    json_object *value;
    const char *key;
    size_t index;
    struct lh_entry *at;
    json_object *array;
};

/* These declare it, with it.value and either it.index or it.key. */
#define EACH_ITEM(it, list) \
    for (struct json_cursor it = {.array = (list)}; item_at(&it); it.index++)
#define EACH_MEMBER(it, object) \
    for (struct json_cursor it = {.at = first_member(object)}; next_member(&it);)

static inline bool is_object(const json_object *value)
{
    return json_object_is_type(value, json_type_object);
}

static inline bool is_array(const json_object *value)
{
    return json_object_is_type(value, json_type_array);
}

static inline size_t length_of(const json_object *array)
{
    return is_array(array) ? json_object_array_length(array) : 0;
}

static inline json_object *member(const json_object *object, const char *key)
{
    json_object *value = NULL;

    json_object_object_get_ex(object, key, &value);
    return value;
}

/* NULL if the member is absent or null. */
static inline const char *member_text(const json_object *object, const char *key)
{
    return json_object_get_string(member(object, key));
}

/* Of a number or a decimal string; 0 if the member is absent or null. */
static inline int64_t member_number(const json_object *object, const char *key)
{
    return json_object_get_int64(member(object, key));
}

static inline void copy_member(json_object *to, const json_object *from, const char *key)
{
    json_object_object_add(to, key, json_object_get(member(from, key)));
}

static inline bool member_true(const json_object *object, const char *key)
{
    return json_object_get_boolean(member(object, key));
}

static inline bool member_is(const json_object *object, const char *key, const char *text)
{
    return g_strcmp0(member_text(object, key), text) == 0;
}

static inline bool item_at(struct json_cursor *it)
{
    if (it->index >= length_of(it->array))
        return false;
    it->value = json_object_array_get_idx(it->array, it->index);
    return true;
}

static inline struct lh_entry *first_member(const json_object *object)
{
    return is_object(object) ? json_object_get_object(object)->head : NULL;
}

static inline bool next_member(struct json_cursor *it)
{
    if (!it->at)
        return false;
    it->key = lh_entry_k(it->at);
    it->value = lh_entry_v(it->at);
    it->at = it->at->next;
    return true;
}

static inline bool has_item(json_object *array, const char *text)
{
    EACH_ITEM (item, array)
        if (g_strcmp0(json_object_get_string(item.value), text) == 0)
            return true;
    return false;
}

/* On one line; borrowed from value. */
static inline const char *json_text(json_object *value)
{
    return json_object_to_json_string_ext(value, JSON_C_TO_STRING_NOSLASHESCAPE);
}
