/* SPDX-License-Identifier: MIT */
/* Splits a large read or write into pieces that each fit in one message. */
#include "client/rdmactl/session/transfer.h"

#include <inttypes.h>
#include <string.h>

#include "protocol/format.h"

enum {
    PIECE_UNIT = 48,
    MAX_PIECE_BYTES = 768 << 10,
    ENVELOPE_BYTES = 256, /* a request without its data */
};

static int call_verb(const struct transfer *transfer, const char *verb, json_object *params,
                     json_object **result)
{
    int kind_length = (int)strcspn(transfer->method, ".");
    g_autofree char *method = g_strdup_printf("%.*s.%s", kind_length, transfer->method, verb);

    return session_call(transfer->session, method, params, result);
}

static int measure_piece(struct transfer *transfer)
{
    g_autoptr(json_object) daemon = NULL;
    int status = session_call(transfer->session, "daemon.status", NULL, &daemon);
    json_object *limits = member(daemon, "limits");
    /* A message is in the daemon's memory several times over: as text, parsed and decoded. */
    int64_t message =
        MIN(member_number(limits, "message_bytes"), member_number(limits, "message_memory") / 4);
    int64_t bytes = CLAMP((message - ENVELOPE_BYTES) / 4 * 3, PIECE_UNIT, MAX_PIECE_BYTES);

    transfer->piece_bytes = bytes - bytes % PIECE_UNIT;
    return status;
}

int transfer_start(struct transfer *transfer, struct session *session, const char *method,
                   json_object *params)
{
    g_autoptr(json_object) query = json_object_new_object();

    *transfer = (struct transfer){.session = session, .method = method};
    copy_member(query, params, "id");

    int status = call_verb(transfer, "get", query, &transfer->object);

    /* A read of 0 bytes makes the daemon check the offset, and that it has the memory mapped. */
    if (member(params, "offset"))
        copy_member(query, params, "offset");
    json_object_object_add(query, "length", json_object_new_int(0));
    if (status == EXIT_OK)
        status = call_verb(transfer, "read", query, NULL);
    if (status != EXIT_OK)
        return status;
    if (member(params, "offset"))
        rd_parse_size(member_text(params, "offset"), &transfer->offset);
    transfer->room = member_number(transfer->object, "length") - transfer->offset;
    return measure_piece(transfer);
}

int transfer_piece(struct transfer *transfer, uint64_t length, const char *key, json_object *value,
                   json_object **result)
{
    g_autoptr(json_object) params = json_object_new_object();

    /* By id, since a name can move to another object between two pieces. */
    copy_member(params, transfer->object, "id");
    json_object_object_add(params, "offset", json_object_new_uint64(transfer->offset));
    json_object_object_add(params, key, value);
    transfer->offset += length;
    return session_call(transfer->session, transfer->method, params, result);
}

int transfer_refuse(const struct transfer *transfer, const char *what)
{
    g_autofree char *message =
        g_strdup_printf("%s has %" PRIu64 " byte%s from offset %" PRIu64 " on, and %s is longer.",
                        member_text(transfer->object, "id"), transfer->room,
                        rd_plural(transfer->room), transfer->offset, what);

    return session_refuse_params(transfer->session, message);
}
