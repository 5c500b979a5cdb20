/* SPDX-License-Identifier: MIT */
/* The worker's command "import KIND NAME ACTION ARGUMENT...". */
#pragma once

#include <rdmad-verbs.h>

/* `word` gives the command's next word. It prints the number, offset and length, and any answer. */
int import_and_use(struct rdmad_region *region, const char *(*word)(void));
