/* SPDX-License-Identifier: MIT */
/*
 * From a frame to a json-c tree. The framer has checked the text, so nothing here can meet a syntax
 * error. json-c's own tokener would check it again and switch locales for each message, which took
 * a third of a small request's time, and it merges duplicate keys without a word.
 */
#include "protocol/parse.h"

#include <json.h>
#include <string.h>

#define REPLACEMENT_CHARACTER 0xfffd
#define ESCAPE_LENGTH (sizeof("\\u0000") - 1)

struct builder {
    struct rd_json_text text;
    struct rd_error *error; /* the first fault stays */
};

/* A string without its escapes. It may be a secret, so it is wiped. */
struct text {
    char *bytes;
    size_t length;
    char room[64];
};

static struct json_object *build_value(struct builder *builder);

static struct json_object *allocated(struct json_object *json)
{
    if (!json)
        g_error("out of memory");
    return json;
}

static gunichar code_unit_at(const char *escape)
{
    gunichar unit = 0;

    for (size_t i = 2; i < ESCAPE_LENGTH; i++)
        unit = unit * 16 + g_ascii_xdigit_value(escape[i]);
    return unit;
}

/* Takes one escape, or the two of a surrogate pair. */
static gunichar take_escape(const char **at)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *escape = *at;

    if (escape[1] != 'u') {
        *at += 2;
        return meanings[strchr(letters, escape[1]) - letters];
    }

    const char *next = *at += ESCAPE_LENGTH;
    gunichar high = code_unit_at(escape);
    gunichar low = next[0] == '\\' && next[1] == 'u' ? code_unit_at(next) : 0;

    if ((high & 0xf800) != 0xd800)
        return high;
    if (high >= 0xdc00 || (low & 0xfc00) != 0xdc00)
        return REPLACEMENT_CHARACTER;
    *at += ESCAPE_LENGTH;
    return 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff));
}

/* The length of the string that is due, if it has no escape; else of what precedes the first. */
static size_t plain_length(const struct builder *builder)
{
    const char *end = builder->text.at + 1;

    while (*end != '"' && *end != '\\')
        end++;
    return end - builder->text.at - 1;
}

static void take_text(struct builder *builder, struct text *text)
{
    size_t plain = plain_length(builder);
    const char *start = builder->text.at + 1, *end = start + plain;

    while (*end != '"')
        end += *end == '\\' ? 2 : 1;
    builder->text.at = end + 1;

    /* No escape is shorter than what it stands for. */
    text->bytes =
        (size_t)(end - start) < sizeof(text->room) ? text->room : g_malloc(end - start + 1);

    char *out = mempcpy(text->bytes, start, plain);

    for (const char *at = start + plain; at < end;) {
        if (*at == '\\')
            out += g_unichar_to_utf8(take_escape(&at), out);
        else
            *out++ = *at++;
    }
    *out = '\0';
    text->length = out - text->bytes;
}

static void clear_text(struct text *text)
{
    explicit_bzero(text->bytes, text->length);
    if (text->bytes != text->room)
        g_free(text->bytes);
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

static struct json_object *build_string(struct builder *builder)
{
    const char *start = builder->text.at + 1;
    size_t plain = plain_length(builder);
    struct text text;

    if (start[plain] == '"') {
        builder->text.at = start + plain + 1;
        return new_string(start, plain);
    }
    take_text(builder, &text);

    struct json_object *json = new_string(text.bytes, text.length);

    clear_text(&text);
    return json;
}

/* Beyond 64 bits it stops at the nearest limit, as json-c's own do. */
static struct json_object *build_integer(const char *at, const char *end)
{
    bool is_negative = *at == '-';
    uint64_t size = 0;

    for (at += is_negative; at < end; at++) {
        if (__builtin_mul_overflow(size, 10, &size) ||
            __builtin_add_overflow(size, *at - '0', &size))
            size = UINT64_MAX;
    }
    if (size <= INT64_MAX)
        return json_object_new_int64(is_negative ? -(int64_t)size : (int64_t)size);
    return is_negative ? json_object_new_int64(INT64_MIN) : json_object_new_uint64(size);
}

static struct json_object *build_number(struct builder *builder)
{
    const char *start = builder->text.at;
    bool is_integer = true;

    for (; builder->text.at < builder->text.end; builder->text.at++) {
        char c = *builder->text.at;

        if (c == '.' || c == 'e' || c == 'E')
            is_integer = false;
        else if (!g_ascii_isdigit(c) && c != '-' && c != '+')
            break;
    }
    if (is_integer)
        return build_integer(start, builder->text.at);

    /* It keeps its spelling, so that an id goes back as it came. */
    g_autofree char *spelling = g_strndup(start, builder->text.at - start);

    return json_object_new_double_s(g_ascii_strtod(spelling, NULL), spelling);
}

static void add_member(struct builder *builder, struct json_object *object, const struct text *key)
{
    int members = json_object_object_length(object);

    if (json_object_object_add(object, key->bytes, build_value(builder)) < 0)
        g_error("out of memory");
    if (builder->error->code)
        return;
    if (strlen(key->bytes) != key->length)
        rd_error_set(builder->error, RD_INVALID_REQUEST, EINVAL, "A key has a NUL in it.");
    else if (json_object_object_length(object) == members)
        rd_error_set(builder->error, RD_INVALID_REQUEST, EINVAL,
                     "The key \"%.100s\" stands twice in one object.", key->bytes);
}

static struct json_object *build_object(struct builder *builder)
{
    struct json_object *object = allocated(json_object_new_object());

    for (builder->text.at++; rd_skip_separators(&builder->text) != '}';) {
        struct text key;

        take_text(builder, &key);
        add_member(builder, object, &key);
        clear_text(&key);
    }
    builder->text.at++;
    return object;
}

static struct json_object *build_array(struct builder *builder)
{
    /* The default has room for 32, which would cost more than the framer counts. */
    struct json_object *array = allocated(json_object_new_array_ext(2));

    for (builder->text.at++; rd_skip_separators(&builder->text) != ']';) {
        if (json_object_array_add(array, build_value(builder)) < 0)
            g_error("out of memory");
    }
    builder->text.at++;
    return array;
}

static struct json_object *build_value(struct builder *builder)
{
    char first = rd_skip_separators(&builder->text);

    switch (first) {
    case '{':
        return build_object(builder);
    case '[':
        return build_array(builder);
    case '"':
        return build_string(builder);
    case 'n':
        builder->text.at += strlen("null");
        return NULL;
    case 't':
    case 'f':
        builder->text.at += strlen(first == 't' ? "true" : "false");
        return allocated(json_object_new_boolean(first == 't'));
    default:
        return allocated(build_number(builder));
    }
}

int rd_parse_value(struct rd_json_text *text, struct json_object **json, struct rd_error *error)
{
    struct builder builder = {*text, error};

    *json = build_value(&builder);
    *text = builder.text;
    return error->code ? -error->number : 0;
}

int rd_parse_frame(const char *text, const struct rd_frame *frame, struct json_object **json,
                   struct rd_error *error)
{
    return rd_parse_value(&(struct rd_json_text){text, text + frame->length}, json, error);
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

    int r = rd_parse_frame(text + used - framer.frame.length, &framer.frame, json, error);

    if (r < 0)
        g_clear_pointer(json, json_object_put);
    return r;
}
