/* SPDX-License-Identifier: MIT */
/* Writes the files and links that stand in for /sys. Paths are relative to the state folder. */
#pragma once

#include "emulator/core/util.h"

#include <sys/types.h>

/* From then on a file is replaced in one step, which takes longer than writing it in place. */
extern bool files_have_readers;

/* Each of these makes the missing folders. */
void put(const char *dir, const char *name, const char *format, ...) G_GNUC_PRINTF(3, 4);
void put_bytes(const char *dir, const char *name, const void *bytes, size_t size, mode_t mode);
/* A file that opens, and whose reading fails with EINVAL. */
void put_refused(const char *dir, const char *name);

/* A link whose text is @text, unless there is one. */
void put_symlink(const char *dir, const char *name, const char *text);
/* A relative link to the path that @format gives, worded as sysfs would. */
void put_link(const char *dir, const char *name, const char *format, ...) G_GNUC_PRINTF(3, 4);

void drop(const char *dir, const char *name);
