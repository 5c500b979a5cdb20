/* SPDX-License-Identifier: MIT */
/* One frame of rdmactl top as text. */
#pragma once

#include "client/rdmactl/base/jsonutil.h"

/*
 * Prints the rows that --json would, within 80 columns or the terminal's greater width. With
 * `fits_height` it leaves out what would scroll off the terminal, and keeps two lines free.
 */
void top_frame_print(json_object *rows, bool fits_height);
