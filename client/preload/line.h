/* SPDX-License-Identifier: MIT */
/* A line of explanation, and its way to stderr. */
#pragma once

#include <stddef.h>

/* Start with {0}. What does not fit is cut off. */
struct line {
    char text[1024];
    size_t length;
};

__attribute__((format(printf, 2, 3))) void line_add(struct line *line, const char *format, ...);

/*
 * Writes it after the program's name and pid, without its control characters. It raises no signal
 * and keeps errno, and it drops the line rather than wait for stderr.
 */
void line_print(const char *text);
