/* SPDX-License-Identifier: MIT */
/* Logging to the journal or to standard error. */
#include "daemon/base/log.h"

#include "protocol/printable.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

static bool to_journal;
static atomic_int level = LOG_INFO;

void rd_log_open(void)
{
    struct stat status;

    if (fstat(STDERR_FILENO, &status) < 0)
        return;

    g_autofree char *stream =
        g_strdup_printf("%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);

    to_journal = g_strcmp0(g_getenv("JOURNAL_STREAM"), stream) == 0;
}

void rd_log_set_level(int priority)
{
    level = priority;
}

static void add_field(GArray *vector, char *field)
{
    struct iovec entry = {field, strlen(field)};

    g_array_append_val(vector, entry);
}

static bool send_to_journal(int priority, const char *message, const GPtrArray *fields)
{
    g_autoptr(GArray) vector = g_array_new(FALSE, FALSE, sizeof(struct iovec));
    g_autofree char *message_field = g_strconcat("MESSAGE=", message, NULL);
    g_autofree char *priority_field = g_strdup_printf("PRIORITY=%d", priority);

    add_field(vector, message_field);
    add_field(vector, priority_field);
    add_field(vector, "SYSLOG_IDENTIFIER=rdmad");
    for (guint i = 0; fields && i < fields->len; i++)
        add_field(vector, fields->pdata[i]);
    return sd_journal_sendv((struct iovec *)vector->data, (int)vector->len) >= 0;
}

void rd_log_fields(int priority, const char *message, const GPtrArray *fields)
{
    const char *label = priority <= LOG_ERR       ? "error: "
                        : priority == LOG_WARNING ? "warning: "
                                                  : "";

    if (priority > level)
        return;

    /* journalctl would hide a message with a control character as "blob data". */
    g_autofree char *line = rd_printable(message);

    if (!to_journal || !send_to_journal(priority, line, fields))
        fprintf(stderr, "rdmad: %s%s\n", label, line);
}

void rd_log(int priority, const char *format, ...)
{
    va_list args;

    if (priority > level)
        return;
    va_start(args, format);
    g_autofree char *message = g_strdup_vprintf(format, args);
    va_end(args);
    rd_log_fields(priority, message, NULL);
}
