/* SPDX-License-Identifier: MIT */
/* What the benchmark's programs share. They print their figures, and end at the first failure. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static inline double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static inline void require(bool holds, const char *what)
{
    if (holds)
        return;
    perror(what);
    _exit(EXIT_FAILURE);
}

static inline void *present(void *pointer, const char *what)
{
    require(pointer != NULL, what);
    return pointer;
}

#define MUST(pointer) present(pointer, #pointer)

static inline size_t count_of(const char *word)
{
    return strtoul(word, NULL, 10);
}
