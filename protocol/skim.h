/* SPDX-License-Identifier: MIT */
/*
 * A short cut for the usual request. Building and freeing a json-c object for its envelope takes a
 * third of a ping's time, so only the id and the parameters are built.
 */
#pragma once

#include "protocol/framer.h"
#include "protocol/jsonrpc.h"

/* Owns the envelope's id and parameters. It must stay put, since the envelope points into it. */
struct rd_skimmed {
    struct rd_envelope envelope;
    char method[48];
};

/*
 * Reads a frame that is one valid request without descriptors, as rd_parse_frame() and
 * rd_envelope_read() would. For any other, and for rare spellings, it is false and holds nothing.
 */
bool rd_skim_request(const char *text, const struct rd_frame *frame, struct rd_skimmed *request);

void rd_skimmed_clear(struct rd_skimmed *request);
