/* SPDX-License-Identifier: MIT */
/* Parses one typed value by the type of its field. Ranges and units are the daemon's to judge. */
#include "client/rdmactl/arguments/value.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/rdmactl/arguments/discover.h"
#include "client/rdmactl/base/names.h"
#include "client/rdmactl/base/schema.h"
#include "client/rdmactl/output/format.h"
#include "common/files/document.h"
#include "protocol/format.h"
#include "protocol/tree.h"

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdefABCDEF"

enum {
    /* Far above what a message may hold; it only keeps a device file from filling memory. */
    MAX_FILE_BYTES = 256 << 20,
};

static const char *const true_words[] = {"true", "yes", "on", NULL};
static const char *const false_words[] = {"false", "no", "off", NULL};

bool value_is_boolean(const char *text)
{
    return g_strv_contains(true_words, text) || g_strv_contains(false_words, text);
}

static bool consists_of(const char *text, const char *characters)
{
    return *text && text[strspn(text, characters)] == '\0';
}

int value_open_file(const char *path)
{
    return strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                  : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
}

const char *value_file_name(const char *path)
{
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

/* 0, or an errno: EFBIG if it holds more than max_length bytes. */
static int read_at_most(int fd, size_t max_length, GString *into)
{
    char block[65536];
    struct stat status;
    ssize_t got;

    /* A small size proves nothing: the files of sysfs all claim one page. */
    if (fstat(fd, &status) == 0 && status.st_size > MAX_FILE_BYTES)
        return EFBIG;
    while ((got = read(fd, block, sizeof(block))) > 0) {
        g_string_append_len(into, block, got);
        if (into->len > max_length)
            return EFBIG;
    }
    return got < 0 ? errno : 0;
}

static int read_file(const char *label, const char *path, size_t max_length, GString *into)
{
    int fd = value_open_file(path);
    int error = fd < 0 ? errno : read_at_most(fd, max_length, into);

    if (fd >= 0)
        close(fd);
    if (error == EFBIG) {
        g_autofree char *size = format_size(max_length);

        return usage_error("%s takes at most %s, and %s is longer.", label, size,
                           value_file_name(path));
    }
    if (error)
        return usage_error("%s: cannot read %s: %s.", label, value_file_name(path),
                           strerror(error));
    return EXIT_OK;
}

static int read_json_file(const char *path, json_object **ret, struct rd_error *error)
{
    struct rd_document document = {.is_argument = true};
    int r = strcmp(path, "-") == 0
                ? rd_document_read_fd(&document, value_file_name(path), STDIN_FILENO, error)
                : rd_document_read(&document, path, error);

    *ret = r == 0 ? g_steal_pointer(&document.json) : NULL;
    rd_document_clear(&document);
    return r;
}

int value_parse_json(const char *label, const char *text, json_object **ret)
{
    struct rd_error error = {0};
    int r = *text == '@' ? read_json_file(text + 1, ret, &error)
                         : rd_tree_parse(text, strlen(text), ret, &error);

    if (r == 0)
        return EXIT_OK;

    g_autofree char *message = rd_error_text(&error);

    rd_error_clear(&error);
    return usage_error("%s: %s", label, message);
}

/* Decimal or 0x...; NULL if it is neither, or does not fit. */
static json_object *whole_number(const char *text)
{
    uint64_t positive;
    gint64 negative;

    if (rd_parse_u64(text, &positive))
        return json_object_new_uint64(positive);
    if (g_ascii_string_to_signed(text, 10, G_MININT64, 0, &negative, NULL))
        return json_object_new_int64(negative);
    return NULL;
}

static int parse_double(const char *label, const char *text, json_object **ret)
{
    char *end;
    double number = g_ascii_strtod(text, &end);

    if (end == text || *end || !isfinite(number))
        return usage_error("%s takes a number, not '%s'.", label, text);
    *ret = json_object_new_double(number);
    return EXIT_OK;
}

static int parse_choice(struct session *session, json_object *field, const char *label,
                        const char *text, json_object **ret)
{
    g_autofree char *name = wire_name(text);
    json_object *choices = field_choices(field);

    *ret = has_item(choices, name) ? json_object_new_string(name) : whole_number(text);
    if (*ret)
        return EXIT_OK;
    if (discover_schema(session))
        return parse_choice(session, field, label, text, ret);

    g_autoptr(GPtrArray) names = names_of(choices);

    fail(EXIT_USAGE, "%s has no value '%s'.", label, text);
    if (!suggest(text, names, "", false))
        list_choices(names, false);
    return EXIT_USAGE;
}

static int decode_hex(const char *label, const char *digits, GString *into)
{
    if (!consists_of(digits, HEX_DIGITS) || strlen(digits) % 2 != 0)
        return usage_error("%s: hex: takes pairs of hexadecimal digits.", label);
    for (; *digits; digits += 2)
        g_string_append_c(into,
                          g_ascii_xdigit_value(digits[0]) << 4 | g_ascii_xdigit_value(digits[1]));
    return EXIT_OK;
}

/* The bytes may be an encryption key, so no message repeats them. */
static int parse_bytes(json_object *field, const char *label, const char *text, json_object **ret)
{
    size_t max_length = member_number(field, "x-max-bytes");
    g_autoptr(GString) bytes = g_string_new(NULL);
    int status = EXIT_OK;

    if (rd_is_base64(text, strlen(text)) || (*text == '@' && member_true(field, "x-streamed"))) {
        *ret = json_object_new_string(text);
        return EXIT_OK;
    }
    if (*text == '@')
        status = read_file(label, text + 1, max_length ? max_length : MAX_FILE_BYTES, bytes);
    else if (g_str_has_prefix(text, "text:"))
        g_string_append(bytes, text + strlen("text:"));
    else if (g_str_has_prefix(text, "hex:"))
        status = decode_hex(label, text + strlen("hex:"), bytes);
    else
        status = usage_error("%s takes base64, text:TEXT, hex:DIGITS or @FILE.", label);
    if (status == EXIT_OK) {
        g_autofree char *encoded = g_base64_encode((const guchar *)bytes->str, bytes->len);

        *ret = json_object_new_string(encoded);
    }
    return status;
}

static int open_descriptor(const char *text)
{
    guint64 number;

    /* Whatever this program opened itself is close-on-exec, and so was not inherited. */
    if (g_ascii_string_to_unsigned(text, 10, 0, G_MAXINT, &number, NULL)) {
        errno = EBADF;
        return fcntl((int)number, F_GETFD) == 0 ? fcntl((int)number, F_DUPFD_CLOEXEC, 3) : -1;
    }

    int fd = open(text, O_RDWR | O_CLOEXEC | O_NOCTTY);

    return fd >= 0 ? fd : open(text, O_RDONLY | O_CLOEXEC | O_NOCTTY);
}

static int parse_descriptor(struct session *session, const char *label, const char *text,
                            json_object **ret)
{
    if (session->n_fds == RDMAD_MAX_FDS)
        return usage_error("%s: a request carries at most %d descriptors.", label, RDMAD_MAX_FDS);

    int fd = open_descriptor(text);

    if (fd < 0)
        return usage_error("%s: cannot use %s: %s.", label, text, strerror(errno));
    *ret = json_object_new_int((int)session->n_fds);
    session->fds[session->n_fds++] = fd;
    return EXIT_OK;
}

/* Where the schema allows anything, what is not JSON is a string. */
static int parse_anything(const char *label, const char *text, json_object **ret)
{
    static const char *const literals[] = {"true", "false", "null", NULL};

    if ((*text && strchr("@{[\"", *text)) || g_strv_contains(literals, text))
        return value_parse_json(label, text, ret);
    *ret = consists_of(text, "-" DIGITS) ? whole_number(text) : NULL;
    if (!*ret)
        *ret = json_object_new_string(text);
    return EXIT_OK;
}

int value_parse(struct session *session, json_object *field, const char *label, const char *text,
                json_object **ret)
{
    if (field_is(field, "bytes"))
        return parse_bytes(field, label, text, ret);
    if (field_is(field, "fd"))
        return parse_descriptor(session, label, text, ret);
    if (field_is(field, "double"))
        return parse_double(label, text, ret);
    if (field_is(field, "enum") || field_is(field, "flags"))
        return parse_choice(session, field, label, text, ret);
    if (!g_utf8_validate(text, -1, NULL))
        return usage_error("%s takes UTF-8 text.", label);
    if (field_is(field, "json"))
        return parse_anything(label, text, ret);
    if (field_is(field, "bool")) {
        if (!value_is_boolean(text))
            return usage_error("%s takes true or false, not '%s'.", label, text);
        *ret = json_object_new_boolean(g_strv_contains(true_words, text));
        return EXIT_OK;
    }

    static const char *const whole[] = {"int", "mtu", "u64", "hex", NULL};

    if (g_strv_contains(whole, field_type(field))) {
        *ret = whole_number(text);
        return *ret ? EXIT_OK : usage_error("%s takes a whole number, not '%s'.", label, text);
    }
    *ret = field_is(field, "size") || field_is(field, "rate") ? whole_number(text) : NULL;
    if (!*ret)
        *ret = json_object_new_string(text);
    return EXIT_OK;
}
