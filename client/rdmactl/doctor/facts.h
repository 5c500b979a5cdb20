/* SPDX-License-Identifier: MIT */
/* What a device says of itself to this process, without the daemon. Reading it can block. */
#pragma once

#include "client/rdmactl/base/jsonutil.h"

/* How far this process gets when it opens a device. */
enum access {
    ACCESS_OK,
    ACCESS_NO_NODE,
    ACCESS_DENIED,
    ACCESS_NO_PROVIDER,
    ACCESS_FAILED,
};

struct device_question {
    const char *name;
    double watch_seconds; /* between two readings of the counters */
};

/*
 * A probe_fn. The answer has `access`, with `node` and `errno` where they are known; `driver`;
 * `pcie`, with `mbps`, `link` and `best_link`; and `ports`, as port_facts() gives them.
 */
json_object *device_facts(const void *question);

struct ibv_context;
struct rd_sample;

/*
 * A new object with the members that docs/diagnosis.md lists for a port, and also `is_link_up`,
 * `gid_rank`, `max_mtu`, `downs`, `was_up`, `rising_errors` and `saturated`. `verbs` may be NULL.
 */
json_object *port_facts(const char *device, uint32_t number, struct ibv_context *verbs,
                        const struct rd_sample *earlier);

/* A new string: a path below the root of sysfs, which libibverbs lets $SYSFS_PATH move. */
char *sysfs_path(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* The names in a folder, in natural order; none if it cannot be read. The caller unrefs it. */
GPtrArray *folder_names(const char *path);

/* NULL is stored as null. */
static inline void put_text(json_object *object, const char *key, const char *text)
{
    json_object_object_add(object, key, text ? json_object_new_string(text) : NULL);
}

static inline void put_number(json_object *object, const char *key, int64_t number)
{
    json_object_object_add(object, key, json_object_new_int64(number));
}
