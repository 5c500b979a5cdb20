/* SPDX-License-Identifier: MIT */
/* What the parts of the preload shim share. It knows no uverbs command. */
#pragma once

#include "emulator/wire.h"

#pragma GCC visibility push(hidden)

/* Runs one request on a device node. Returns 0 or a negative errno; an mmap's file is put in @fd.
 */
int shim_request(int node, enum wire_request_type type, uint64_t address, uint64_t length, int *fd);

/* Fills @answer. Returns a descriptor for the file behind a shared range, to be closed, or -1. */
int shim_describe_range(uint64_t address, uint64_t length, struct wire_answer *answer);

#pragma GCC visibility pop
