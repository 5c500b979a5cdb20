/* SPDX-License-Identifier: MIT */
/* Telling the files in objects.d apart by their names. */
#include "daemon/declared/listing.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

static const char *const backups[] = {
    ".*",       "#*#",       "*~",     "*.bak",  "*.backup", "*.old",   "*.orig",
    "*.rej",    "*.new",     "*.tmp",  "*.save", "*.swp",    "*.off",   "*.disabled",
    "*.sample", "*.example", "*.dist", "*.rpm*", "*.dpkg-*", "*.ucf-*", NULL,
};

static const char *const misnamed[] = {
    "*.json", "*.json?", "*.json.txt", "*.jsn", "*.josn", "*.hjson", "*.js", "*.yaml",
    "*.yml",  "*.toml",  "*.conf",     "*.cfg", "*.ini",  "*.xml",   NULL,
};

static bool matches(const char *const *patterns, const char *name)
{
    g_autofree char *lower = g_ascii_strdown(name, -1);
    g_autofree char *valid = g_utf8_make_valid(lower, -1);

    while (*patterns && !g_pattern_match_simple(*patterns, valid))
        patterns++;
    return *patterns != NULL;
}

char *rd_file_stem(const char *name)
{
    const char *dot = strrchr(name, '.');

    return dot ? g_strndup(name, dot - name) : g_strdup(name);
}

/* If a set has the same stem, this file is probably what that was generated from. */
static bool has_set_beside(const char *folder, const char *name)
{
    g_autofree char *stem = rd_file_stem(name);
    g_autofree char *path = g_strconcat(folder, "/", stem, RD_SET_SUFFIX, NULL);

    return g_file_test(path, G_FILE_TEST_EXISTS);
}

enum rd_file_sort rd_file_sort_of(const char *folder, const char *name)
{
    if (name[0] != '.' && g_str_has_suffix(name, RD_SET_SUFFIX))
        return RD_FILE_SET;
    if (matches(backups, name))
        return RD_FILE_BACKUP;
    return matches(misnamed, name) && !has_set_beside(folder, name) ? RD_FILE_MISNAMED
                                                                    : RD_FILE_OTHER;
}
