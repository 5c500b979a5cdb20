/* SPDX-License-Identifier: MIT */
/* Reads a file for the parser, and finds the line of a field for error messages. */
#include "common/files/document.h"

#include "common/files/lenient.h"

#include <fcntl.h>
#include <json.h>
#include <string.h>
#include <unistd.h>

#define MAX_FILE_MIB 16
#define MAX_ARGUMENT_MIB 256

static int refuse_file(const char *label, int number, struct rd_error *error)
{
    return rd_fail(error, number, "%s: It cannot be read: %s.", label, g_strerror(number));
}

int rd_document_read_fd(struct rd_document *document, const char *label, int fd,
                        struct rd_error *error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    size_t max_mib = document->is_argument ? MAX_ARGUMENT_MIB : MAX_FILE_MIB;
    char piece[16384];

    for (ssize_t length; (length = read(fd, piece, sizeof(piece))) != 0;) {
        if (length < 0)
            return refuse_file(label, errno, error);
        g_string_append_len(text, piece, length);
        if (text->len > max_mib << 20)
            return rd_fail(error, EFBIG, "%s: It is longer than %zu MiB.", label, max_mib);
    }
    document->label = g_strdup(label);
    document->lines = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return rd_parse_lenient(document, text, error);
}

int rd_document_read(struct rd_document *document, const char *path, struct rd_error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

    if (fd < 0)
        return refuse_file(path, errno, error);

    int r = rd_document_read_fd(document, path, fd, error);

    close(fd);
    return r;
}

char *rd_document_place(const struct rd_document *document, const char *path)
{
    g_autofree char *rest = g_strdup(path ? path : "");

    for (size_t length = strlen(rest); length > 0; rest[length] = '\0') {
        unsigned int line = GPOINTER_TO_UINT(g_hash_table_lookup(document->lines, rest));

        if (line)
            return g_strdup_printf("%s:%u", document->label, line);
        while (--length > 0 && rest[length] != '.' && rest[length] != '[')
            continue;
    }
    if (!path)
        return g_strdup(document->label);
    return g_strdup_printf("%s:%u", document->label,
                           MAX(GPOINTER_TO_UINT(g_hash_table_lookup(document->lines, "")), 1));
}

int rd_document_locate(const struct rd_document *document, struct rd_error *error)
{
    g_autofree char *place = rd_document_place(document, error->data.field);
    g_autofree char *message = error->message;

    error->message = g_strconcat(place, ": ", message, NULL);
    return -error->number;
}

void rd_document_clear(struct rd_document *document)
{
    g_free(document->label);
    json_object_put(document->json);
    g_clear_pointer(&document->lines, g_hash_table_unref);
    *document = (struct rd_document){0};
}
