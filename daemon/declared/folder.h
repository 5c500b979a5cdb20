/* SPDX-License-Identifier: MIT */
/* The folder objects.d, which holds the files of sets and lies beside the settings file. */
#pragma once

#include <stdbool.h>

/* Reads it, and queues an apply of each set. A file with a fault changes nothing. */
void rd_folder_load(void);

/* Logs the faults of every file, and is true if there is none. */
bool rd_folder_check(void);
