/* SPDX-License-Identifier: MIT */
/* Reading the settings from the environment. */
#include "client/preload/entry/entry.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define COPY(member, variable) \
    snprintf(settings.member, sizeof(settings.member), "%s", getenv(variable) ?: "")

static struct run_settings settings;

static int read_mark(const char *variable)
{
    const char *text = getenv(variable);

    return text && *text ? (uint8_t)strtoul(text, NULL, 10) : RUN_UNMARKED;
}

static void read_environment(void)
{
    struct run_memory *memory = &settings.memory;
    int saved = errno;

    settings.tos = read_mark(RUN_TOS);
    settings.sl = read_mark(RUN_SL);
    COPY(socket, "RDMAD_SOCKET");
    if (getenv(RUN_MEMORY) &&
        sscanf(getenv(RUN_MEMORY), "%" SCNx64 ":%" SCNx64 ":%" SCNx64 ":%" SCNx64 ":%" SCNx64,
               &memory->device, &memory->inode, &memory->iova, &memory->size,
               &memory->is_read_only) == 5) {
        COPY(region, RUN_REGION);
        COPY(devices, RUN_DEVICES);
        COPY(leaf, RUN_LEAF);
        COPY(path, RUN_REGION_PATH);
    }
    errno = saved;
}

const struct run_settings *run_settings(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, read_environment);
    return &settings;
}

/* Before main(), which may clear the environment. Other constructors may have asked already. */
__attribute__((constructor)) static void read_early(void)
{
    run_settings();
}

/* ASan wants to be the first library, for the sake of malloc, which this one leaves alone. */
EXPORTED const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
