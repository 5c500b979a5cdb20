/* SPDX-License-Identifier: MIT */
/* Recognizing the formats that people write in place of JSON. */
#pragma once

/*
 * A name for a message, such as "YAML", or NULL if the text starts like none of them. It goes by
 * the first line that is no # comment, and is for text that has failed to parse as JSON.
 */
const char *rd_foreign_format(const char *text);
