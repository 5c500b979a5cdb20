/* SPDX-License-Identifier: MIT */
/* Recognizes a file format by its first line. */
#include "common/files/foreign.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

static const char *skip_key(const char *at)
{
    while (g_ascii_isalnum(*at) || (*at && strchr("_-.", *at)))
        at++;
    return at + strspn(at, " \t");
}

/* "[limits]" or "[[objects]]", but not the JSON "[1]". */
static bool is_section(const char *at)
{
    const char *name = at + strspn(at, "[");

    return name != at && g_ascii_isalpha(*name) && *skip_key(name) == ']';
}

const char *rd_foreign_format(const char *at)
{
    const char *after_key = g_ascii_isalpha(*at) ? skip_key(at) : "";

    if (*at == '<')
        return "XML";
    if (*at == ';')
        return "INI";
    if (is_section(at) || *after_key == '=')
        return "INI or TOML";
    if (g_str_has_prefix(at, "---") || g_str_has_prefix(at, "%YAML") ||
        (*at == '-' && g_ascii_isspace(at[1])) || *after_key == ':')
        return "YAML";
    return NULL;
}
