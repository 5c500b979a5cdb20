/* SPDX-License-Identifier: MIT */
/* Logging: structured entries when standard error is the journal, plain lines otherwise. */
#pragma once

#include <glib.h>
#include <syslog.h>

void rd_log_open(void);
void rd_log_set_level(int priority);

/* Any thread may log. A message is always one line: control characters in it are escaped. */
void rd_log(int priority, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* `fields` are "NAME=value" strings for the journal, or NULL. */
void rd_log_fields(int priority, const char *message, const GPtrArray *fields);
