/* SPDX-License-Identifier: MIT */
/* The parser behind document.h. */
#pragma once

#include "common/files/document.h"

/* Sets the document's `json` and fills its `lines`. Text that is not UTF-8 is refused. */
int rd_parse_lenient(struct rd_document *document, const GString *text, struct rd_error *error);
