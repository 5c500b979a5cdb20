/* SPDX-License-Identifier: MIT */
/* Whether the loader will preload a library into a program. */
#pragma once

/* Returns an exit status, and has told why not. A file that cannot be read is left to exec(). */
int executable_check(const char *path);
