/* SPDX-License-Identifier: MIT */
/* Errors as clients get them: a JSON-RPC code, a sentence, and data for programs. */
#pragma once

#include "protocol/field.h"

#include <errno.h>
#include <stdarg.h>

enum rd_code {
    RD_PARSE_ERROR = -32700,
    RD_INVALID_REQUEST = -32600,
    RD_METHOD_NOT_FOUND = -32601,
    RD_INVALID_PARAMS = -32602,
    RD_FAILED = -32000,
};

#define RD_ERROR_DATA(X) \
    X(STRING, errno_name, "Name of the error number, such as EBUSY", .key = "errno") \
    X(STRING, field, "Path of the parameter at fault", .optional = true) \
    X(STRING, hint, "What to do about it", .optional = true) \
    X(STRING, limit, "Name of the limit that was reached", .optional = true) \
    X(LIST(STRING), users, "Ids of the objects that keep it busy", .optional = true) \
    X(U32, step, "Index of the transaction step that failed, from 0", .optional = true) \
    X(LIST(U32), completed, "Indices of the transaction steps that stand", .optional = true) \
    X(LIST(RAW), results, "Their results; null for one with a descriptor", .optional = true) \
    X(LIST(STRING), remade, "Names of the objects made anew to put a set back", .optional = true) \
    X(U8, status, "The firmware's status code", .optional = true) \
    X(STRING, status_name, "Name of that status", .optional = true) \
    X(U32, syndrome, "The firmware's syndrome", .optional = true, .hex = true)
RD_RESULT(rd_error_data, RD_ERROR_DATA);

/* All zeroes means no error. */
struct rd_error {
    enum rd_code code;
    int number; /* a positive errno */
    char *message;
    struct rd_error_data data;
};

/* These replace what `error` held, and return the negative error number. */
int rd_error_setv(struct rd_error *error, enum rd_code code, int number, const char *format,
                  va_list args) G_GNUC_PRINTF(4, 0);
int rd_error_set(struct rd_error *error, enum rd_code code, int number, const char *format, ...)
    G_GNUC_PRINTF(4, 5);
int rd_fail(struct rd_error *error, int number, const char *format, ...) G_GNUC_PRINTF(3, 4);
int rd_fail_param(struct rd_error *error, const char *field, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* These add to an error that is set, and return its negative error number. */
int rd_error_hint(struct rd_error *error, const char *format, ...) G_GNUC_PRINTF(2, 3);
int rd_error_field(struct rd_error *error, const char *field);
int rd_error_limit(struct rd_error *error, const char *limit);

void rd_error_clear(struct rd_error *error);

typedef struct rd_error rd_error;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(rd_error, rd_error_clear)

/* The message with its hint, as one text. The caller frees it. */
char *rd_error_text(const struct rd_error *error);

/* Appends the JSON-RPC error object. */
void rd_error_encode(const struct rd_error *error, GString *out);

/* The negative errno after a failed call, or -EIO if the call did not set errno. */
static inline int rd_errno(void)
{
    int number = errno;

    return number > 0 ? -number : -EIO;
}
