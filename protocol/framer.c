/* SPDX-License-Identifier: MIT */
/* A strict, incremental JSON scanner. */
#include "protocol/framer.h"

#include "protocol/format.h"
#include "protocol/writer.h"

#include <string.h>

/* What json-c allocates for a value, measured with version 0.16. */
#define OBJECT_COST 800
#define VALUE_COST 200

enum state {
    BETWEEN_FRAMES,
    VALUE,
    VALUE_OR_END,
    KEY,
    KEY_OR_END,
    COLON,
    COMMA_OR_END,
    LITERAL,

    STRING,
    ESCAPE,
    HEX_DIGITS,
    CONTINUATION,

    MINUS,
    ZERO,
    INTEGER,
    POINT,
    FRACTION,
    EXPONENT_MARK,
    EXPONENT_SIGN,
    EXPONENT,

    SKIP_LINE,
    SKIP_VALUE,
    SKIP_STRING,
    SKIP_ESCAPE,
};

enum step {
    TAKEN,
    AGAIN, /* the byte ended a number, and belongs to what follows */
    REFUSED,
    TOO_DEEP,
};

static bool is_space(uint8_t c)
{
    return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

static enum step go(struct rd_framer *framer, enum state state)
{
    framer->state = state;
    return TAKEN;
}

static enum step end_value(struct rd_framer *framer)
{
    framer->is_complete = framer->depth == 0;
    return go(framer, framer->is_complete ? BETWEEN_FRAMES : COMMA_OR_END);
}

static enum step open_container(struct rd_framer *framer, bool is_object)
{
    if (framer->depth++ >= MIN(framer->limits.depth, RD_FRAMER_MAX_DEPTH))
        return TOO_DEEP;
    framer->is_object[framer->depth - 1] = is_object;
    return go(framer, is_object ? KEY_OR_END : VALUE_OR_END);
}

static enum step close_container(struct rd_framer *framer, uint8_t c)
{
    if (c != (framer->is_object[framer->depth - 1] ? '}' : ']'))
        return REFUSED;
    framer->depth--;
    return end_value(framer);
}

static enum step begin_value(struct rd_framer *framer, uint8_t c)
{
    framer->frame.memory += c == '{' ? OBJECT_COST : VALUE_COST;
    framer->in_key = false;
    if (c == '{' || c == '[')
        return open_container(framer, c == '{');
    if (c == '"')
        return go(framer, STRING);
    if (c == '-')
        return go(framer, MINUS);
    if (g_ascii_isdigit(c))
        return go(framer, c == '0' ? ZERO : INTEGER);
    framer->literal = c == 't' ? "rue" : c == 'f' ? "alse" : c == 'n' ? "ull" : NULL;
    return framer->literal ? go(framer, LITERAL) : REFUSED;
}

static enum step begin_key(struct rd_framer *framer, uint8_t c)
{
    framer->in_key = true;
    return c == '"' ? go(framer, STRING) : REFUSED;
}

static enum step step_structure(struct rd_framer *framer, uint8_t c)
{
    if (is_space(c))
        return TAKEN;
    switch (framer->state) {
    case VALUE_OR_END:
        return c == ']' ? close_container(framer, c) : begin_value(framer, c);
    case KEY:
        return begin_key(framer, c);
    case KEY_OR_END:
        return c == '}' ? close_container(framer, c) : begin_key(framer, c);
    case COLON:
        return c == ':' ? go(framer, VALUE) : REFUSED;
    case COMMA_OR_END:
        if (c != ',')
            return close_container(framer, c);
        return go(framer, framer->is_object[framer->depth - 1] ? KEY : VALUE);
    default:
        return begin_value(framer, c);
    }
}

static enum step step_literal(struct rd_framer *framer, uint8_t c)
{
    if (c != (uint8_t)*framer->literal++)
        return REFUSED;
    return *framer->literal ? TAKEN : end_value(framer);
}

/* The ranges leave out overlong forms, surrogates and all beyond U+10FFFF. */
static enum step begin_multibyte(struct rd_framer *framer, uint8_t c)
{
    if (c < 0xc2 || c > 0xf4)
        return REFUSED;
    framer->pending = c < 0xe0 ? 1 : c < 0xf0 ? 2 : 3;
    framer->low = c == 0xe0 ? 0xa0 : c == 0xf0 ? 0x90 : 0x80;
    framer->high = c == 0xed ? 0x9f : c == 0xf4 ? 0x8f : 0xbf;
    return go(framer, CONTINUATION);
}

static enum step step_hex_digit(struct rd_framer *framer, uint8_t c)
{
    if (!g_ascii_isxdigit(c))
        return REFUSED;
    return --framer->pending ? TAKEN : go(framer, STRING);
}

static enum step step_string(struct rd_framer *framer, uint8_t c)
{
    switch (framer->state) {
    case ESCAPE:
        framer->pending = 4;
        if (c == 'u')
            return go(framer, HEX_DIGITS);
        return c && strchr("\"\\/bfnrt", c) ? go(framer, STRING) : REFUSED;
    case HEX_DIGITS:
        return step_hex_digit(framer, c);
    case CONTINUATION:
        if (c < framer->low || c > framer->high)
            return REFUSED;
        framer->low = 0x80;
        framer->high = 0xbf;
        return --framer->pending ? TAKEN : go(framer, STRING);
    default:
        if (c == '"')
            return framer->in_key ? go(framer, COLON) : end_value(framer);
        if (c == '\\')
            return go(framer, ESCAPE);
        return c < ' ' ? REFUSED : c < 0x80 ? TAKEN : begin_multibyte(framer, c);
    }
}

static bool ends_number(enum state state)
{
    return state == ZERO || state == INTEGER || state == FRACTION || state == EXPONENT;
}

static enum step step_digit(struct rd_framer *framer, uint8_t c)
{
    switch (framer->state) {
    case MINUS:
        return go(framer, c == '0' ? ZERO : INTEGER);
    case ZERO:
        return REFUSED;
    case POINT:
        return go(framer, FRACTION);
    case EXPONENT_MARK:
    case EXPONENT_SIGN:
        return go(framer, EXPONENT);
    default:
        return TAKEN;
    }
}

static enum step step_number(struct rd_framer *framer, uint8_t c)
{
    enum state state = framer->state;

    if (g_ascii_isdigit(c))
        return step_digit(framer, c);
    if (c == '.')
        return state == ZERO || state == INTEGER ? go(framer, POINT) : REFUSED;
    if (c == 'e' || c == 'E')
        return ends_number(state) && state != EXPONENT ? go(framer, EXPONENT_MARK) : REFUSED;
    if (c == '+' || c == '-')
        return state == EXPONENT_MARK ? go(framer, EXPONENT_SIGN) : REFUSED;
    if (!ends_number(state))
        return REFUSED;
    end_value(framer);
    return AGAIN;
}

static enum step step(struct rd_framer *framer, uint8_t c)
{
    if (framer->state >= MINUS)
        return step_number(framer, c);
    if (framer->state >= STRING)
        return step_string(framer, c);
    return framer->state == LITERAL ? step_literal(framer, c) : step_structure(framer, c);
}

static void reset(struct rd_framer *framer, enum state state)
{
    framer->frame = (struct rd_frame){0};
    framer->state = state;
    framer->depth = 0;
    framer->spans_lines = false;
    framer->is_complete = false;
}

/*
 * A frame over a limit is skipped by its brackets, so that the lines of a pretty-printed batch are
 * not taken for requests. A frame on one line also ends with that line, in case it never closes.
 */
static void skip(struct rd_framer *framer, uint8_t c)
{
    if (c == '\n' && (framer->state != SKIP_VALUE || !framer->spans_lines))
        return reset(framer, BETWEEN_FRAMES);
    if (framer->state == SKIP_LINE)
        return;
    if (framer->state == SKIP_STRING)
        framer->state = c == '"' ? SKIP_VALUE : c == '\\' ? SKIP_ESCAPE : SKIP_STRING;
    else if (framer->state == SKIP_ESCAPE || c == '"')
        framer->state = SKIP_STRING;
    else if (c == '{' || c == '[')
        framer->depth++;
    else if ((c == '}' || c == ']') && --framer->depth == 0)
        reset(framer, BETWEEN_FRAMES);
}

void rd_framer_abandon(struct rd_framer *framer)
{
    enum state state = framer->state;

    if (framer->depth == 0)
        return reset(framer, framer->is_complete ? BETWEEN_FRAMES : SKIP_LINE);
    framer->frame = (struct rd_frame){0};
    if (state == ESCAPE)
        framer->state = SKIP_ESCAPE;
    else
        framer->state = state >= STRING && state < MINUS ? SKIP_STRING : SKIP_VALUE;
}

static enum rd_scan refuse_byte(struct rd_framer *framer, uint8_t c, struct rd_error *error)
{
    char what[sizeof("byte 0xff")];

    g_snprintf(what, sizeof(what), g_ascii_isgraph(c) ? "'%c'" : "byte 0x%02x", c);
    rd_error_set(error, RD_PARSE_ERROR, EBADMSG, "This is not JSON: unexpected %s at offset %zu.",
                 what, framer->frame.length);
    reset(framer, c == '\n' ? BETWEEN_FRAMES : SKIP_LINE);
    return RD_SCAN_ERROR;
}

static enum rd_scan refuse_excess(struct rd_framer *framer, bool too_deep, struct rd_error *error)
{
    const struct rd_frame_limits *limits = &framer->limits;

    if (too_deep) {
        rd_error_set(error, RD_INVALID_REQUEST, E2BIG,
                     "The message nests deeper than the message_depth limit of %u levels.",
                     limits->depth);
        rd_error_limit(error, "message_depth");
    } else if (framer->frame.length > limits->bytes) {
        rd_error_set(error, RD_INVALID_REQUEST, EMSGSIZE,
                     "The message is longer than the message_bytes limit of %s.",
                     rd_format_size(limits->bytes).text);
        rd_error_limit(error, "message_bytes");
    } else {
        rd_error_set(error, RD_INVALID_REQUEST, E2BIG,
                     "The message has so many values that parsing it would pass the "
                     "message_memory limit of %s.",
                     rd_format_size(limits->memory).text);
        rd_error_limit(error, "message_memory");
    }
    rd_framer_abandon(framer);
    return RD_SCAN_ERROR;
}

/* Most of a large message is plain text inside a string. */
static size_t plain_run(const char *data, const char *end)
{
    const char *at = data;

    while (at < end && rd_is_plain(*at))
        at++;
    return at - data;
}

/* Goes past white space between frames, and past the rest of a refused frame. */
static const char *find_frame(struct rd_framer *framer, const char *at, const char *end)
{
    while (at < end && framer->state >= SKIP_LINE)
        skip(framer, *at++);
    while (at < end && framer->state == BETWEEN_FRAMES && is_space(*at))
        at++;
    return at;
}

enum rd_scan rd_framer_scan(struct rd_framer *framer, const char *data, size_t length, size_t *used,
                            struct rd_error *error)
{
    const char *end = data + length;
    struct rd_frame *frame = &framer->frame;

    if (framer->is_complete)
        reset(framer, BETWEEN_FRAMES);
    for (const char *at = find_frame(framer, data, end); at < end;) {
        uint8_t c = *at;
        size_t taken = framer->state == STRING ? plain_run(at, end) : 0;
        enum step outcome = taken ? TAKEN : step(framer, c);

        if (!taken && outcome != AGAIN)
            taken = 1;
        at += taken;
        *used = at - data;
        if (outcome == REFUSED)
            return refuse_byte(framer, c, error);
        frame->length += taken;
        framer->spans_lines |= c == '\n';
        if (outcome == TOO_DEEP || frame->length > framer->limits.bytes ||
            frame->memory > framer->limits.memory)
            return refuse_excess(framer, outcome == TOO_DEEP, error);
        if (framer->is_complete)
            return RD_SCAN_FRAME;
    }
    *used = length;
    return RD_SCAN_MORE;
}

enum rd_scan rd_framer_finish(struct rd_framer *framer, struct rd_error *error)
{
    if (framer->state == BETWEEN_FRAMES || framer->state >= SKIP_LINE) {
        reset(framer, BETWEEN_FRAMES);
        return RD_SCAN_MORE;
    }
    if (framer->depth == 0 && ends_number(framer->state)) {
        end_value(framer);
        return RD_SCAN_FRAME;
    }
    rd_error_set(error, RD_PARSE_ERROR, EBADMSG,
                 "This is not JSON: the input ends inside a value, at offset %zu.",
                 framer->frame.length);
    reset(framer, BETWEEN_FRAMES);
    return RD_SCAN_ERROR;
}
