/* SPDX-License-Identifier: MIT */
/* Memory to register: shared mappings that can be passed on, and why pinning them fails. */
#pragma once

#include "protocol/error.h"

/* All zeroes means no memory. The functions that can block are for workers. */
struct rd_memory {
    uint8_t *address;
    size_t length;   /* of the mapping, which can be more than was asked for */
    int fd;          /* owned; valid only if `address` is set */
    uint64_t offset; /* of the mapping in the file */
};

/* At start, before any thread: bounds the memory that malloc keeps for itself. */
void rd_malloc_configure(void);

static inline uint64_t rd_round_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) / unit * unit;
}

/* A memfd that is sealed at this size, or a negative errno. `flags` are for memfd_create(). */
int rd_memfd_new(const char *name, unsigned int flags, uint64_t size);

/* A new memfd, sealed at its size, mapped and faulted in. */
int rd_memory_allocate(struct rd_memory *memory, uint64_t length, struct rd_error *error);

/* Maps part of a client's memfd and faults it in. `fd` is borrowed. */
int rd_memory_adopt(struct rd_memory *memory, int fd, uint64_t offset, uint64_t length,
                    struct rd_error *error);

/* Maps part of `fd`, or with -1 a new memfd, without faulting in any page. */
int rd_memory_reserve(struct rd_memory *memory, int fd, uint64_t offset, uint64_t length,
                      struct rd_error *error);

void rd_memory_release(struct rd_memory *memory);

/* Faults in a small piece of a shared mapping, or fails with ENOMEM. */
int rd_memory_fault_in(uint8_t *address, size_t length);

/* The number after `label` in a file of /proc or /sys, or `otherwise`. Does not block. */
uint64_t rd_read_number(const char *folder, const char *file, const char *label,
                        uint64_t otherwise);

/* The size of a passed memfd, which must be sealed against shrinking. Does not block. */
int rd_memfd_size(int fd, uint64_t *size, struct rd_error *error);

/* Refuses more than the host and the daemon's cgroups can give without the OOM killer. */
int rd_memory_check_room(uint64_t length, struct rd_error *error);

/* The same for faulting in `length` bytes of a memfd, less the pages that it already has. */
int rd_memfd_check_room(int fd, uint64_t length, struct rd_error *error);

/* After ENOMEM: fails with the figures if the memlock limit explains it, and is 0 if not. */
int rd_explain_memlock(uint64_t requested, struct rd_error *error);

/* How much longer than other calls it may take to fault in and pin, or free, this much. */
uint64_t rd_pinning_time_ms(uint64_t length);
