/* SPDX-License-Identifier: MIT */
/* The parser behind document.h. */
#pragma once

#include "common/files/document.h"

/* Sets the document's `json` and fills its `lines`. Comments may be in any 8-bit encoding. */
int rd_parse_lenient(struct rd_document *document, const GString *text, struct rd_error *error);

/* The character that a pair of UTF-16 code units stands for; 0 if they are no pair. */
static inline gunichar rd_join_surrogates(gunichar high, gunichar low)
{
    if (high >> 10 != 0xd800 >> 10 || low >> 10 != 0xdc00 >> 10)
        return 0;
    return 0x10000 + ((high & 0x3ff) << 10) + (low & 0x3ff);
}
