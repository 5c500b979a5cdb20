/* SPDX-License-Identifier: MIT */
/*
 * Reading every port's files, off the loop. Each device has at most one job, which all who ask
 * meanwhile share, and callers' readings are paced. So no number of clients can add to our
 * threads, or load the firmware beyond a fixed rate. A device that is not watched is read only for
 * a caller who names it.
 */
#pragma once

#include "common/host/sample.h"
#include "daemon/device/device.h"

/* What successive samples show of one counter. Times are microseconds since the epoch, or 0. */
struct rd_trend {
    uint64_t value;
    int64_t last_reset;
    int64_t last_rise;
    uint64_t rise; /* since it last stood still for a whole flap window */
};

struct rd_sampled_port {
    struct rd_sample sample;
    GHashTable *trends; /* interned name -> rd_trend */
};

struct rd_sampled_device {
    struct rd_device *device;
    bool is_stalled; /* a read has passed its time limit, so the rest is old or empty */
    char *board_id, *hca_type;
    struct rd_sampled_port *ports; /* port 1 first */
    uint32_t port_count;
};

/* Whether its counters are read. Of any other device, only the state of the links is. */
bool rd_has_counters(const struct rd_device *device);

/* NULL unless the device is in use and not ignored. Valid until the loop goes on. */
const struct rd_sampled_device *rd_sampled(const struct rd_device *device);

/*
 * Calls `done` once the device, or with NULL every watched one, has been read afresh, has stalled
 * or has gone. That may be before this returns.
 */
void rd_sampler_refresh(const struct rd_device *device, void (*done)(void *data), void *data);

/* Whether every watched device has been read since it came to be watched, or has stalled. */
bool rd_sampler_has_read_all(void);

/* `listener` is called after readings, and after changes in what is watched. */
void rd_sampler_listen(void (*listener)(void));

/* How much an error counter has risen lately; 0 for any other. */
uint64_t rd_recent_errors(const struct rd_sampled_port *port, const struct rd_reading *reading);

/* Also ends the back-off of the counters that have failed. */
void rd_forget_errors(const struct rd_device *device, uint32_t port);
