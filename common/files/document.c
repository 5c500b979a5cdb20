/* SPDX-License-Identifier: MIT */
/* From a file to UTF-8 text, and from a field back to its line. */
#include "common/files/document.h"

#include "common/files/lenient.h"

#include <fcntl.h>
#include <json.h>
#include <string.h>
#include <unistd.h>

#define MAX_FILE_MIB 16

struct encoding {
    size_t width; /* of a code unit */
    bool is_big_endian;
};

/* JSON starts with an ASCII character, so its zero bytes tell the encoding even without a mark. */
static struct encoding guess_encoding(const GString *bytes)
{
    const uint8_t *b = (const uint8_t *)bytes->str;

    if (bytes->len >= 4 && !b[0] && !b[1] && b[3])
        return (struct encoding){4, true};
    if (bytes->len >= 4 && b[0] && !b[2] && !b[3])
        return (struct encoding){4, false};
    if (bytes->len >= 2 && ((b[0] == 0xfe && b[1] == 0xff) || (!b[0] && b[1])))
        return (struct encoding){2, true};
    if (bytes->len >= 2 && ((b[0] == 0xff && b[1] == 0xfe) || (b[0] && !b[1])))
        return (struct encoding){2, false};
    return (struct encoding){1, false};
}

static gunichar unit_at(const GString *bytes, size_t at, struct encoding encoding)
{
    gunichar unit = 0;

    for (size_t i = 0; i < encoding.width && at + encoding.width <= bytes->len; i++) {
        size_t byte = encoding.is_big_endian ? i : encoding.width - 1 - i;

        unit = unit << 8 | (uint8_t)bytes->str[at + byte];
    }
    return unit;
}

/* What is no character becomes a byte that is not UTF-8, so that the parser finds its line. */
static GString *to_utf8(const GString *bytes)
{
    struct encoding encoding = guess_encoding(bytes);

    if (encoding.width == 1)
        return g_string_new_len(bytes->str, (gssize)bytes->len);

    GString *text = g_string_new(NULL);

    for (size_t at = 0; at + encoding.width <= bytes->len; at += encoding.width) {
        gunichar unit = unit_at(bytes, at, encoding);
        gunichar joined = rd_join_surrogates(unit, unit_at(bytes, at + encoding.width, encoding));

        at += joined ? encoding.width : 0;
        if (joined || g_unichar_validate(unit))
            g_string_append_unichar(text, joined ? joined : unit);
        else
            g_string_append_c(text, '\xff');
    }
    return text;
}

static int refuse_file(const char *label, int number, struct rd_error *error)
{
    return rd_fail(error, number, "%s: It cannot be read: %s.", label, g_strerror(number));
}

int rd_document_read_fd(struct rd_document *document, const char *label, int fd,
                        struct rd_error *error)
{
    g_autoptr(GString) bytes = g_string_new(NULL);
    char piece[16384];

    for (ssize_t length; (length = read(fd, piece, sizeof(piece))) != 0;) {
        if (length < 0)
            return refuse_file(label, errno, error);
        g_string_append_len(bytes, piece, length);
        if (bytes->len > (size_t)MAX_FILE_MIB << 20)
            return rd_fail(error, EFBIG, "%s: It is longer than %d MiB.", label, MAX_FILE_MIB);
    }

    g_autoptr(GString) text = to_utf8(bytes);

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
