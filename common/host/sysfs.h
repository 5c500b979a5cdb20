/* SPDX-License-Identifier: MIT */
/* Reading sysfs so that a file that fails becomes an unknown with its reason. */
#pragma once

#include "common/host/facts.h"

/* A new string: a path below the root of sysfs, which libibverbs lets $SYSFS_PATH move. */
char *rd_sysfs_path(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* False for a copy, about whose interfaces the running kernel knows nothing. */
bool rd_sysfs_is_live(void);

/* The names in a folder, in natural order; none if it cannot be read. The caller unrefs it. */
GPtrArray *rd_folder_names(const char *folder, const char *name);

bool rd_path_exists(const char *folder, const char *name);

/* A folder, and where to note what cannot be learnt from it. */
struct rd_source {
    const char *folder;
    struct rd_host_unknowns *gaps;
    bool is_required; /* a file that is absent is noted too */
};

void rd_source_note(const struct rd_source *source, const char *name, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* A new string, or NULL. */
char *rd_source_text(const struct rd_source *source, const char *name);

/*
 * The number that a file starts with, as in "4: ACTIVE" or "0x15b3". False for one above `max`,
 * and for -1, which is the kernel's word for none and is not noted.
 */
bool rd_source_number(const struct rd_source *source, const char *name, uint64_t max,
                      uint64_t *number);

/* The same, with 0 for unknown. */
uint64_t rd_source_figure(const struct rd_source *source, const char *name, uint64_t max);
