/* SPDX-License-Identifier: MIT */
/* Which files in objects.d are read, and what is said of the others. */
#pragma once

#define RD_SET_SUFFIX ".json"

enum rd_file_sort {
    RD_FILE_SET,
    RD_FILE_BACKUP,   /* an editor's or package manager's copy, or one set aside */
    RD_FILE_MISNAMED, /* it looks like a set, which its author expects to be applied */
    RD_FILE_OTHER,
};

enum rd_file_sort rd_file_sort_of(const char *folder, const char *name);

/* The name without what follows its last dot. The caller frees it. */
char *rd_file_stem(const char *name);
