/* SPDX-License-Identifier: MIT */
/* Completion of one word: prints what it can become, in the form that complete.h describes. */
#pragma once

#include "client/rdmactl/session/session.h"

struct partial {
    struct session *session;
    const char *word;  /* as typed so far */
    const char *piece; /* its end, which is being completed: what follows "=" or "," */
};

/* Prints the word with text for its piece, if the piece is the start of text. */
void propose(const struct partial *partial, const char *text, const char *description);

void propose_files(const struct partial *partial);

/*
 * Offers the values of a field. Names of objects, devices and sets come from the daemon. A string
 * may say what it names with "x-complete": "file", "method", "event" or "set".
 */
void propose_values(const struct partial *partial, json_object *field);
