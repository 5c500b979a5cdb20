/* SPDX-License-Identifier: MIT */
/* What the files of the preloaded half share. */
#pragma once

#include "client/preload/calls.h"

#include <dlfcn.h>

#define EXPORTED __attribute__((visibility("default")))

/* The C library's function `name`, or that of a library which is preloaded after this one. */
#define NEXT(name) \
    ({ \
        static void *_Atomic next; \
        if (!next) \
            next = dlsym(RTLD_NEXT, #name); \
        (__typeof__(&name))next; \
    })

const struct run_settings *run_settings(void);

/* Loads the other half. NULL if that has failed, which has then been said. */
const struct run_module *run_module(void);
