/* SPDX-License-Identifier: MIT */
/* The memory behind a registration. */
#pragma once

#include "emulator/core/call.h"

struct backing {
    const char *kind;        /* for the dump */
    struct process *process; /* a reference; @address is valid in this process */
    uint64_t address;
    void *mapping; /* of a shared file, which stands in for pinning its pages */
    size_t mapping_size;
    struct process *charged; /* a reference; charged to its memlock limit */
    uint64_t charge;
};

/* These fill a zeroed @backing, which must be released even after they have failed. */

/* Pins a range of the caller's. May ask: see call_fd(). */
int backing_pin(struct backing *backing, struct call *call, uint64_t address, uint64_t length,
                bool writable);
int backing_map_file(struct backing *backing, int fd, uint64_t offset, uint64_t length,
                     bool writable);
/* Takes over the reference to @process. */
int backing_borrow(struct backing *backing, const char *kind, struct process *process,
                   uint64_t address);

void backing_release(struct backing *backing);
bool backing_transfer(const struct backing *backing, uint64_t offset, void *data, size_t size,
                      bool write);
