/* SPDX-License-Identifier: MIT */
/* Recognizing the formats that people write in place of JSON. */
#pragma once

/*
 * The format's name, such as "YAML", or NULL if the text starts like none of them. `at` is the
 * start of a file that failed to parse as JSON, after any white space and comments.
 */
const char *rd_foreign_format(const char *at);
