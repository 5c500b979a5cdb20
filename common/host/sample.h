/* SPDX-License-Identifier: MIT */
/* One reading of a port's files. The driver may ask the firmware for each, so reading can block. */
#pragma once

#include "common/host/counter_names.h"

#include <glib.h>
#include <stdint.h>

struct rd_reading {
    const char *name; /* interned */
    const struct rd_counter_name *known;
    uint64_t value;
    char *problem; /* why there is no value, or NULL */
    bool is_saturated;
};

struct rd_sample {
    int64_t time, monotonic_time; /* microseconds, when the counters were about to be read */
    struct rd_reading *readings;  /* by folder, and then by name */
    size_t count;

    /* Each of these is 0 if its file cannot be read. */
    uint32_t state, phys_state; /* as in struct ibv_port_attr */
    uint32_t rate_mbps, lanes;
    uint32_t lifespan_ms; /* for which the kernel caches the hardware counters */
    bool is_ethernet;
};

enum rd_traffic {
    RD_RCV_BYTES,
    RD_XMIT_BYTES,
    RD_RCV_PACKETS,
    RD_XMIT_PACKETS,
};

/* `port_path` is a folder such as /sys/class/infiniband/mlx5_0/ports/1. It cannot fail. */
void rd_sample_read(const char *port_path, struct rd_sample *sample);
void rd_sample_clear(struct rd_sample *sample);

/*
 * rd_sample_read() for a port that is read again and again. A counter that fails is retried with
 * back-off, since each try may put a firmware error in the kernel's log. `failures` is the port's
 * table from rd_counter_failures_new(); emptying it ends the back-off. With NULL, only the link's
 * state is read, and no counter.
 */
void rd_sample_poll(const char *port_path, GHashTable *failures, struct rd_sample *sample);
GHashTable *rd_counter_failures_new(void);

/* NULL unless the counter is there and has a value. */
const struct rd_reading *rd_sample_find(const struct rd_sample *sample, const char *name);

/* Under whatever name the driver counts it. False if it does not, or the counter is stuck full. */
bool rd_sample_traffic(const struct rd_sample *sample, enum rd_traffic traffic, uint64_t *value);

/* In bytes for a data counter, and else as it stands. */
uint64_t rd_reading_in_units(const struct rd_reading *reading);

/* The trimmed text of a file, or NULL with errno set. The caller frees it. */
char *rd_file_text(const char *folder, const char *name);

/* False unless the whole file is one decimal number. */
bool rd_file_number(const char *folder, const char *name, uint64_t *number);
