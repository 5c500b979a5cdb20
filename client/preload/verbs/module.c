/* SPDX-License-Identifier: MIT */
/* The one symbol that this half exports. */
#include "client/preload/verbs/module.h"

#include "client/preload/verbs/region.h"

#include <pthread.h>

const struct run_settings *settings;
const struct run_calls *next;

static pthread_mutex_t tables_lock = PTHREAD_MUTEX_INITIALIZER;

void lock_tables(void)
{
    pthread_mutex_lock(&tables_lock);
}

void unlock_tables(void)
{
    pthread_mutex_unlock(&tables_lock);
}

static void start(const struct run_settings *given_settings, const struct run_calls *given_next)
{
    settings = given_settings;
    next = given_next;
    pthread_atfork(lock_tables, unlock_tables, unlock_tables);
}

#define MEMBER(result, name, version, parameters, arguments) .name = on_##name,

__attribute__((visibility("default")))
const struct run_module RUN_MODULE = {start, open_region_memory, {RUN_CALLS(MEMBER)}};
