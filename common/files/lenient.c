/* SPDX-License-Identifier: MIT */
/* A JSON parser that accepts unambiguous departures from the standard, and records line numbers. */
#include "common/files/lenient.h"

#include "common/files/foreign.h"
#include "protocol/format.h"
#include "protocol/reader.h"

#include <json.h>
#include <string.h>

#define MAX_DEPTH 32
/* This bounds the tree's memory: json-c needs up to 800 bytes for a value. */
#define MAX_VALUES 250000

#define BYTE_ORDER_MARK 0xfeff
#define ZERO_WIDTH_SPACE 0x200b
#define DOS_END_OF_FILE 0x1a
#define FIRST_CURLY_QUOTE 0x2018
#define LAST_CURLY_QUOTE 0x201f

struct parser {
    struct rd_document *document;
    const char *at, *end; /* a NUL follows the end */
    unsigned int line;
    int depth;
    size_t values;
    GString *path;
    struct rd_error *error;
};

G_GNUC_PRINTF(3, 4)
static int refuse(const struct parser *p, unsigned int line, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *complaint = g_strdup_vprintf(format, args);
    va_end(args);
    rd_error_set(p->error, RD_PARSE_ERROR, EBADMSG, "%s:%u: %s%s%s.", p->document->label, line,
                 p->path->str, p->path->len ? ": " : "", complaint);
    return rd_error_field(p->error, p->path->len ? p->path->str : NULL);
}

static int refuse_unexpected(const struct parser *p, const char *wanted)
{
    gunichar c = g_utf8_get_char(p->at);

    if (p->at == p->end)
        return refuse(p, p->line, "The file ends where %s should be", wanted);
    if (!g_unichar_isprint(c))
        return refuse(p, p->line, "There is a byte 0x%02x where %s should be", (uint8_t)*p->at,
                      wanted);
    refuse(p, p->line, "There is a %.*s where %s should be", (int)(g_utf8_next_char(p->at) - p->at),
           p->at, wanted);
    if (c >= FIRST_CURLY_QUOTE && c <= LAST_CURLY_QUOTE)
        rd_error_hint(p->error, "Use straight quotes (\").");
    return -EBADMSG;
}

static void advance(struct parser *p)
{
    p->line += *p->at == '\n' || (*p->at == '\r' && p->at[1] != '\n');
    p->at++;
}

/* A NUL counts as invalid, which also catches UTF-16 without a byte order mark. */
static int check_encoding(struct parser *p)
{
    const char *invalid;

    if (g_utf8_validate_len(p->at, p->end - p->at, &invalid))
        return 0;
    while (p->at < invalid)
        advance(p);
    refuse(p, p->line, "There is a byte 0x%02x on this line, so the file is not UTF-8 text",
           (uint8_t)*invalid);
    return rd_error_hint(p->error, "Save the file as UTF-8.");
}

static bool take(struct parser *p, const char *word)
{
    if (strncmp(p->at, word, strlen(word)) != 0)
        return false;
    p->at += strlen(word);
    return true;
}

static bool is_blank(gunichar c)
{
    return c == BYTE_ORDER_MARK || c == ZERO_WIDTH_SPACE || c == DOS_END_OF_FILE ||
           g_unichar_isspace(c);
}

static int skip_block_comment(struct parser *p)
{
    unsigned int line = p->line;

    for (; !take(p, "*/"); advance(p)) {
        if (p->at == p->end)
            return refuse(p, line, "This comment has no closing */");
    }
    return 0;
}

static int skip_blanks(struct parser *p)
{
    for (;;) {
        if (is_blank(g_utf8_get_char(p->at))) {
            for (const char *next = g_utf8_next_char(p->at); p->at < next;)
                advance(p);
        } else if (take(p, "//") || take(p, "#")) {
            p->at += strcspn(p->at, "\r\n");
        } else if (!take(p, "/*")) {
            return 0;
        } else if (skip_block_comment(p) < 0) {
            return -EBADMSG;
        }
    }
}

static int parse_escape(struct parser *p, GString *text)
{
    gunichar c = take(p, "\\'") ? '\'' : rd_unescape(&p->at);

    if (c && g_unichar_validate(c)) {
        g_string_append_unichar(text, c);
        return 0;
    }
    refuse(p, p->line, "This backslash starts no escape for a character");
    return rd_error_hint(p->error, "Write \\\\ for a backslash itself.");
}

static int parse_string(struct parser *p, GString *text)
{
    char quote = *p->at++;

    while (*p->at != quote) {
        if (p->at == p->end || *p->at == '\n' || *p->at == '\r')
            return refuse(p, p->line, "This string has no closing quote");
        if (*p->at != '\\')
            g_string_append_c(text, *p->at++);
        else if (parse_escape(p, text) < 0)
            return -EBADMSG;
    }
    p->at++;
    return 0;
}

static bool is_at_quote(const struct parser *p)
{
    return *p->at == '"' || *p->at == '\'';
}

static void take_word(struct parser *p, GString *word)
{
    while (g_ascii_isalnum(*p->at) || (*p->at && strchr("_+-.", *p->at)))
        g_string_append_c(word, *p->at++);
}

static int parse_number(const struct parser *p, const char *word, struct json_object **json)
{
    const char *digits = word + (*word == '-' || *word == '+');
    bool is_negative = *word == '-';
    uint64_t whole;
    char *rest;
    double real = g_ascii_strtod(word, &rest);

    if (!g_ascii_isdigit(*digits) || *rest) {
        refuse(p, p->line, "%.100s is neither a number nor true, false or null", word);
        return rd_error_hint(p->error, "Text, and a number with a unit, go in quotes.");
    }
    if (*digits == '0' && g_ascii_isdigit(digits[1])) {
        refuse(p, p->line, "%.100s could be decimal or octal", word);
        return rd_error_hint(p->error, "Leave out the leading zero.");
    }
    if (!rd_parse_u64(digits, &whole) || (is_negative && whole > INT64_MAX))
        *json = json_object_new_double(CLAMP(real, -G_MAXDOUBLE, G_MAXDOUBLE));
    else
        *json =
            is_negative ? json_object_new_int64(-(int64_t)whole) : json_object_new_uint64(whole);
    return 0;
}

static int parse_scalar(struct parser *p, struct json_object **json)
{
    g_autoptr(GString) text = g_string_new(NULL);

    if (is_at_quote(p)) {
        int r = parse_string(p, text);

        *json = json_object_new_string_len(text->str, (int)text->len);
        return r;
    }
    take_word(p, text);
    if (text->len == 0)
        return refuse_unexpected(p, "a value");

    bool is_true = g_ascii_strcasecmp(text->str, "true") == 0;

    if (is_true || g_ascii_strcasecmp(text->str, "false") == 0)
        *json = json_object_new_boolean(is_true);
    else if (g_ascii_strcasecmp(text->str, "null") != 0)
        return parse_number(p, text->str, json);
    return 0;
}

static int parse_value(struct parser *p, struct json_object **json);

static void note_line(const struct parser *p)
{
    g_hash_table_insert(p->document->lines, g_strdup(p->path->str), GUINT_TO_POINTER(p->line));
}

static int parse_element(struct parser *p, struct json_object *array)
{
    struct json_object *element = NULL;

    g_string_append_printf(p->path, "[%zu]", json_object_array_length(array));
    note_line(p);

    int r = parse_value(p, &element);

    json_object_array_add(array, element);
    return r;
}

static int parse_key(struct parser *p, GString *key)
{
    if (is_at_quote(p))
        return parse_string(p, key);
    take_word(p, key);
    return key->len ? 0 : refuse_unexpected(p, "the name of a field");
}

static int parse_member(struct parser *p, struct json_object *object)
{
    g_autoptr(GString) key = g_string_new(NULL);
    struct json_object *value = NULL;
    int r = parse_key(p, key);

    if (r < 0)
        return r;
    g_string_append_printf(p->path, "%s%.100s", p->path->len ? "." : "", key->str);
    if (json_object_object_get_ex(object, key->str, NULL))
        return refuse(p, p->line, "This field was already given on line %u",
                      GPOINTER_TO_UINT(g_hash_table_lookup(p->document->lines, p->path->str)));
    note_line(p);
    r = skip_blanks(p);
    if (r == 0 && !take(p, ":"))
        r = refuse_unexpected(p, "a colon");
    if (r == 0)
        r = skip_blanks(p);
    if (r == 0)
        r = parse_value(p, &value);
    json_object_object_add(object, key->str, value);
    return r;
}

/* Reads what follows a value. A missing comma is reported on the line where that value ends. */
static int parse_separator(struct parser *p, const char *closer)
{
    unsigned int line = p->line;
    int r = skip_blanks(p);

    if (r < 0 || p->at == p->end || *p->at == *closer)
        return r;
    if (take(p, ","))
        return skip_blanks(p);
    if (is_at_quote(p) || *p->at == '{' || (p->line > line && g_ascii_isalnum(*p->at)))
        return refuse(p, line, "A comma is missing after this");
    r = refuse_unexpected(p, *closer == '}' ? "a comma or a }" : "a comma or a ]");
    if (g_ascii_isalpha(*p->at))
        rd_error_hint(p->error, "Text, and a number with a unit, go in quotes.");
    return r;
}

static int parse_container(struct parser *p, struct json_object **json)
{
    char opener = *p->at++;
    const char *closer = opener == '{' ? "}" : "]";
    unsigned int line = p->line;
    size_t path_length = p->path->len;
    int r = skip_blanks(p);

    *json = opener == '{' ? json_object_new_object() : json_object_new_array();
    while (r == 0 && !take(p, closer)) {
        if (p->at == p->end)
            return refuse(p, line, "This %c has no closing %s", opener, closer);
        r = opener == '{' ? parse_member(p, *json) : parse_element(p, *json);
        if (r == 0)
            r = parse_separator(p, closer);
        g_string_truncate(p->path, path_length);
    }
    return r;
}

/* The caller owns *json after a failure too. */
static int parse_value(struct parser *p, struct json_object **json)
{
    int max_depth = p->document->is_argument ? RD_READER_MAX_DEPTH : MAX_DEPTH;

    if (++p->values > MAX_VALUES && !p->document->is_argument)
        return refuse(p, p->line, "The file has more than %d values", MAX_VALUES);
    if (*p->at != '{' && *p->at != '[')
        return parse_scalar(p, json);
    if (++p->depth > max_depth)
        return refuse(p, p->line, "This is nested more than %d levels deep", max_depth);

    int r = parse_container(p, json);

    p->depth--;
    return r;
}

/* For a file that does not start with a brace. */
static int refuse_start(struct parser *p)
{
    g_autoptr(GString) word = g_string_new(NULL);

    if (is_at_quote(p))
        return refuse(p, p->line, "The file must be one JSON object, and its opening { is missing");
    if (!g_ascii_isalnum(*p->at))
        return refuse_unexpected(p, "the opening { of a JSON object");
    take_word(p, word);
    return refuse(p, p->line, "The file must be one JSON object, but starts with \"%.100s\"",
                  word->str);
}

static int parse_root(struct parser *p)
{
    if (*p->at != '{' && !p->document->is_argument)
        return p->at == p->end ? 0 : refuse_start(p);
    note_line(p);

    int r = parse_value(p, &p->document->json);

    if (r == 0)
        r = skip_blanks(p);
    return r == 0 && p->at != p->end ? refuse_unexpected(p, "the end of the file") : r;
}

int rd_parse_lenient(struct rd_document *document, const GString *text, struct rd_error *error)
{
    g_autoptr(GString) path = g_string_new(NULL);
    struct parser p = {
        .document = document,
        .at = text->str,
        .end = text->str + text->len,
        .line = 1,
        .path = path,
        .error = error,
    };

    if (check_encoding(&p) < 0 || skip_blanks(&p) < 0)
        return -EBADMSG;

    unsigned int first_line = p.line;
    const char *format = rd_foreign_format(p.at);
    int r = parse_root(&p);

    if (r == 0 || !format)
        return r;
    g_string_truncate(path, 0);
    refuse(&p, first_line, "This looks like %s, but the file must be JSON", format);
    return rd_error_hint(error, "Write it as {\"field\": value, ...}.");
}
