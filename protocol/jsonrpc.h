/* SPDX-License-Identifier: MIT */
/* The JSON-RPC 2.0 envelope. */
#pragma once

#include "protocol/error.h"

/* As many as one SCM_RIGHTS message holds. */
#define RD_MAX_MESSAGE_FDS 253

/* Borrows from the parsed message. */
struct rd_envelope {
    bool has_id; /* false: a notification */
    struct json_object *id;
    const char *method;
    struct json_object *params;
    size_t fd_count;
};

/* Whether the reply can give it back as it came: json-c clamps integers beyond 64 bits. */
bool rd_is_usable_id(struct json_object *id);

/* Also on failure, the id and fd_count are filled in where they are sound. */
int rd_envelope_read(struct json_object *json, struct rd_envelope *envelope,
                     struct rd_error *error);

/* Writes a reply up to the value of `member`, which is "result" or "error". */
void rd_reply_begin(GString *out, struct json_object *id, const char *member);
void rd_reply_end(GString *out, size_t fd_count);

void rd_reply_error(GString *out, struct json_object *id, const struct rd_error *error);

/* A whole notification line. */
void rd_notification_write(GString *out, const char *method, const char *params_json);
