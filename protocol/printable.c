/* SPDX-License-Identifier: MIT */
/* Escaping control characters. */
#include "protocol/printable.h"

#include <stdint.h>

#define LINE_SEPARATOR 0x2028
#define LAST_BIDI_OVERRIDE 0x202e
#define FIRST_BIDI_ISOLATE 0x2066
#define LAST_BIDI_ISOLATE 0x2069

bool rd_is_control(gunichar character)
{
    return g_unichar_iscntrl(character) ||
           (character >= LINE_SEPARATOR && character <= LAST_BIDI_OVERRIDE) ||
           (character >= FIRST_BIDI_ISOLATE && character <= LAST_BIDI_ISOLATE);
}

static char *escape(const char *text, bool is_json)
{
    g_autofree char *valid = g_utf8_make_valid(text ? text : "", -1);
    GString *out = g_string_new(NULL);

    for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
        gunichar character = g_utf8_get_char(at);

        /* In JSON, those below the space can only be its layout. */
        if (!rd_is_control(character) || (is_json && character < ' '))
            g_string_append_unichar(out, character);
        else if (is_json || character > UINT8_MAX)
            g_string_append_printf(out, "\\u%04x", character);
        else
            g_string_append_printf(out, "\\x%02x", character);
    }
    return g_string_free(out, FALSE);
}

char *rd_printable(const char *text)
{
    return escape(text, false);
}

char *rd_printable_json(const char *json)
{
    return escape(json, true);
}
