/* SPDX-License-Identifier: MIT */
/* The list of modules, which the build derives from the names of their files. */
#pragma once

#include "daemon/core/kind.h"

/* Ends with NULL. */
extern const struct rd_module *const rd_modules[];

/* Calls that hook of every module that has it. */
#define RD_TELL_MODULES(hook, ...) \
    do { \
        for (const struct rd_module *const *module = rd_modules; *module; module++) { \
            if ((*module)->hook) \
                (*module)->hook(__VA_ARGS__); \
        } \
    } while (0)
