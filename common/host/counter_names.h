/* SPDX-License-Identifier: MIT */
/* What is known about a port's counters, by the names of their files. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct rd_counter_name {
    const char *file;
    const char *metric; /* as node_exporter's infiniband collector ends it, or NULL */
    unsigned int bits;  /* if it is narrower than 64 bits on some devices, and stops when full */
    bool is_error;      /* the link or the fabric is at fault, and not an application */
    bool counts_words;  /* of four bytes, whatever the width of the link */
};

extern const struct rd_counter_name rd_counter_names[];
extern const size_t rd_counter_name_count;

/* Never NULL: a counter that is not known gets an entry with nothing set. */
const struct rd_counter_name *rd_counter_name_find(const char *file);
