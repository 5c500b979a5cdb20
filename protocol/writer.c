/* SPDX-License-Identifier: MIT */
/* Streaming JSON output. */
#include "protocol/writer.h"

#include "protocol/printable.h"

#include <stdarg.h>

/* Appends a comma, unless the next key or value is the first or follows its key. */
static void separate(GString *out)
{
    char last = out->len ? out->str[out->len - 1] : '\n';

    if (last != '{' && last != '[' && last != ':' && last != ',' && last != '\n')
        g_string_append_c(out, ',');
}

static void write_unescaped(GString *out, const char *text)
{
    rd_write_open(out, '"');
    g_string_append(out, text);
    rd_write_close(out, '"');
}

void rd_write_open(GString *out, char bracket)
{
    separate(out);
    g_string_append_c(out, bracket);
}

void rd_write_close(GString *out, char bracket)
{
    g_string_append_c(out, bracket);
}

void rd_write_key(GString *out, const char *key)
{
    write_unescaped(out, key);
    g_string_append_c(out, ':');
}

static void append_escaped(GString *out, const char *text)
{
    for (const char *at = text; *at; at = g_utf8_next_char(at)) {
        gunichar character = g_utf8_get_char(at);

        /* This escapes more than JSON requires, since replies may be shown on a terminal. */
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
    g_autofree char *valid = g_utf8_make_valid(text, -1);

    rd_write_open(out, '"');
    append_escaped(out, valid);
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
        write_unescaped(out, text);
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

    write_unescaped(out, text);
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
    separate(out);
    g_string_append_printf(out, "%" G_GINT64_FORMAT, number);
}

void rd_write_bool(GString *out, bool value)
{
    rd_write_raw(out, value ? "true" : "false");
}

void rd_write_raw(GString *out, const char *json)
{
    separate(out);
    g_string_append(out, json);
}
