/* SPDX-License-Identifier: MIT */
/* The folder objects.d, beside the settings file. */
#pragma once

#include <stdbool.h>

/* Reads it, and queues what follows for each set. A file with a fault changes nothing. */
void rd_folder_load(void);

/* Logs the faults of every file, and is true if there is none. */
bool rd_folder_check(void);
