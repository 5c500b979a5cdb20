/* SPDX-License-Identifier: MIT */
/* Reading and writing more of an MR, a DM or a UMEM than one message holds. */
#pragma once

#include "client/rdmactl/session/session.h"

/* Up to this many bytes go in one call, with no questions to the daemon before it. */
#define TRANSFER_SMALL_BYTES 65536

struct transfer {
    struct session *session;
    const char *method;   /* such as "mr.write" */
    json_object *object;  /* as KIND.get gives it */
    uint64_t offset;      /* of the next piece */
    uint64_t room;        /* from the first offset to the object's end */
    uint64_t piece_bytes; /* a multiple of 48, so whole rows of a dump, words, and base64 groups */
};

/*
 * Looks up the "id" and "offset" of params, and refuses memory that the daemon cannot reach.
 * Whatever it returns, the caller puts `object`. The functions here return an exit status.
 */
int transfer_start(struct transfer *transfer, struct session *session, const char *method,
                   json_object *params);

/* Calls the method for the next `length` bytes. Takes over value, the parameter named key. */
int transfer_piece(struct transfer *transfer, uint64_t length, const char *key, json_object *value,
                   json_object **result);

/* Reports that `what` does not fit in the memory, in the form of an error from the daemon. */
int transfer_refuse(const struct transfer *transfer, const char *what);
