/* SPDX-License-Identifier: MIT */
/* Streaming JSON output. */
#include "protocol/writer.h"

#include "protocol/printable.h"

#include <stdarg.h>
#include <string.h>

/*
 * Begins an item of `length` bytes, after a comma if one is due, and returns where they go.
 * GString's own appends cost several times as much as the few bytes of a usual item.
 */
static inline char *add_item(GString *out, size_t length)
{
    char last = out->len ? out->str[out->len - 1] : '\n';
    bool needs_comma = last != '{' && last != '[' && last != ':' && last != ',' && last != '\n';
    size_t start = out->len + needs_comma;

    if (start + length < out->allocated_len)
        out->len = start + length;
    else
        g_string_set_size(out, start + length);
    out->str[out->len] = '\0';
    if (needs_comma)
        out->str[start - 1] = ',';
    return out->str + start;
}

/* Returns the place after the closing quote, where `more` bytes go. */
static char *add_quoted(GString *out, const char *plain, size_t length, size_t more)
{
    char *at = add_item(out, length + 2 + more);

    *at++ = '"';
    at = mempcpy(at, plain, length);
    *at++ = '"';
    return at;
}

void rd_write_open(GString *out, char bracket)
{
    *add_item(out, 1) = bracket;
}

void rd_write_close(GString *out, char bracket)
{
    g_string_append_c(out, bracket);
}

void rd_write_key(GString *out, const char *key)
{
    *add_quoted(out, key, strlen(key), 1) = ':';
}

static void append_escaped(GString *out, const char *text)
{
    for (const char *at = text; *at; at = g_utf8_next_char(at)) {
        gunichar character = g_utf8_get_char(at);

        /* More than JSON asks for, since people read replies with socat. */
        if (rd_is_control(character)) {
            g_string_append_printf(out, "\\u%04x", character);
            continue;
        }
        if (character == '"' || character == '\\')
            g_string_append_c(out, '\\');
        g_string_append_unichar(out, character);
    }
}

static void write_escaped(GString *out, const char *text)
{
    g_autofree char *mended = g_utf8_validate(text, -1, NULL) ? NULL : g_utf8_make_valid(text, -1);

    rd_write_open(out, '"');
    append_escaped(out, mended ? mended : text);
    rd_write_close(out, '"');
}

void rd_write_string(GString *out, const char *text)
{
    size_t length = 0;

    if (!text)
        return rd_write_raw(out, "null");
    while (rd_is_plain(text[length]))
        length++;
    if (text[length])
        write_escaped(out, text);
    else
        add_quoted(out, text, length, 0);
}

void rd_write_stringf(GString *out, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    rd_write_string(out, text);
}

void rd_write_base64(GString *out, const uint8_t *data, size_t length)
{
    g_autofree char *text = g_base64_encode(data, length);

    add_quoted(out, text, strlen(text), 0);
}

void rd_write_uint(GString *out, uint64_t number)
{
    char digits[sizeof("18446744073709551615")];
    char *first = digits + sizeof(digits) - 1;

    *first = '\0';
    do {
        *--first = '0' + number % 10;
        number /= 10;
    } while (number);
    rd_write_raw(out, first);
}

void rd_write_int(GString *out, int64_t number)
{
    if (number >= 0) {
        rd_write_uint(out, number);
        return;
    }
    add_item(out, 0);
    g_string_append_printf(out, "%" G_GINT64_FORMAT, number);
}

void rd_write_bool(GString *out, bool value)
{
    rd_write_raw(out, value ? "true" : "false");
}

void rd_write_raw(GString *out, const char *json)
{
    size_t length = strlen(json);

    memcpy(add_item(out, length), json, length);
}
