/* SPDX-License-Identifier: MIT */
/* A message from the daemon, with the descriptors that came with it. */
#pragma once

#include <stdbool.h>

#include "client/rdmad.h"

struct rdmad_reply {
    struct json_object *message;
    size_t n_fds;
    int fds[]; /* -1 once taken */
};

/* 0 for a result, or the negative errno that an error stands for. */
int rdc_reply_status(const struct rdmad_reply *reply);

/* NULL if the member is absent or null, or if object is not an object. */
static inline struct json_object *rdc_member(const struct json_object *object, const char *key)
{
    struct json_object *value = NULL;

    json_object_object_get_ex(object, key, &value);
    return value;
}

/* Takes over value, also on failure. A NULL value is an allocation that failed. */
static inline bool rdc_add(struct json_object *object, const char *key, struct json_object *value)
{
    if (value && json_object_object_add(object, key, value) == 0)
        return true;
    json_object_put(value);
    return false;
}
