/* SPDX-License-Identifier: MIT */
/*
 * Reads JSON files as people type them: with comments, trailing commas, bare keys, single quotes
 * and any line ends. A file must be UTF-8, with or without a byte order mark.
 */
#pragma once

#include "protocol/error.h"

struct rd_document {
    /*
     * Set by the caller for a file that holds part of a request. It may then hold any one value,
     * and be as large as a daemon might accept.
     */
    bool is_argument;

    char *label;              /* the file's name, for messages */
    struct json_object *json; /* an object, or NULL for only white space and comments */
    GHashTable *lines;        /* the path of each value, such as "objects[2].name" -> its line */
};

/*
 * These fill an empty document, which the caller clears whatever the outcome. A message starts
 * with "FILE:LINE: ". A file that cannot be opened fails with the errno of that.
 */
int rd_document_read(struct rd_document *document, const char *path, struct rd_error *error);
int rd_document_read_fd(struct rd_document *document, const char *label, int fd,
                        struct rd_error *error);

/* "FILE:LINE" of a value or, if it is absent, of what should hold it. The caller frees it. */
char *rd_document_place(const struct rd_document *document, const char *path);

/* Puts the "FILE:LINE" of the error's field before its message, and returns the negative errno. */
int rd_document_locate(const struct rd_document *document, struct rd_error *error);

void rd_document_clear(struct rd_document *document);
