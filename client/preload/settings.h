/* SPDX-License-Identifier: MIT */
/* What "rdmactl run" tells its library. It goes by the environment, so that children get it too. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define RUN_LIBRARY "rdmad-run.so"

#define RUN_TOS "RDMAD_RUN_TOS"
#define RUN_SL "RDMAD_RUN_SL"
#define RUN_REGION "RDMAD_RUN_REGION"   /* its id */
#define RUN_DEVICES "RDMAD_RUN_DEVICES" /* the region's, each between two slashes */
#define RUN_LEAF "RDMAD_RUN_LEAF"
#define RUN_MEMORY "RDMAD_RUN_MEMORY" /* the members of struct run_memory, in hexadecimal */
#define RUN_REGION_PATH "RDMAD_REGION_PATH"

#define RUN_UNMARKED (-1)
#define RUN_MAX_SOCKET_PATH 108

struct run_memory {
    uint64_t device; /* of the region's memfd */
    uint64_t inode;
    uint64_t iova; /* 0 if the region has offsets */
    uint64_t size;
    uint64_t is_read_only;
};

struct run_settings {
    int tos; /* or RUN_UNMARKED */
    int sl;
    char socket[RUN_MAX_SOCKET_PATH]; /* empty for the default */
    char region[64];                  /* empty without --region, and then so is the rest */
    char devices[2048];
    char leaf[256];
    char path[64];
    struct run_memory memory;
};

static inline bool is_marking(const struct run_settings *settings)
{
    return settings->tos != RUN_UNMARKED || settings->sl != RUN_UNMARKED;
}

static inline bool has_options(const struct run_settings *settings)
{
    return is_marking(settings) || settings->region[0];
}
