/* SPDX-License-Identifier: MIT */
/*
 * JSON files as people type them and editors save them: comments, trailing commas, bare keys,
 * single quotes, any line ends, and UTF-8, UTF-16 or UTF-32 with or without a byte order mark.
 */
#pragma once

#include "protocol/error.h"

struct rd_document {
    char *label;              /* the file's name, for messages */
    struct json_object *json; /* an object; NULL if there are only blanks and comments */
    GHashTable *lines;        /* the path of each value, such as "objects[2].name" -> its line */
};

/*
 * These fill a zeroed document, which the caller clears whatever the outcome. A message starts
 * with "FILE:LINE: ". A file that cannot be opened fails with the errno of that.
 */
int rd_document_read(struct rd_document *document, const char *path, struct rd_error *error);
int rd_document_read_fd(struct rd_document *document, const char *label, int fd,
                        struct rd_error *error);

/* "FILE:LINE" of a value or, if it is absent, of what should hold it. The caller frees it. */
char *rd_document_place(const struct rd_document *document, const char *path);

/* Puts the place of the error's field before its message, and returns its negative number. */
int rd_document_locate(const struct rd_document *document, struct rd_error *error);

void rd_document_clear(struct rd_document *document);
