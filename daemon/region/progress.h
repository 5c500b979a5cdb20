/* SPDX-License-Identifier: MIT */
/* Long work on a region: sharing it among threads, and telling how far it has come. */
#pragma once

#include "daemon/core/event.h"
#include "daemon/region/region.h"

extern const struct rd_event_type rd_region_progress_event;

enum rd_region_phase {
    RD_FAULTING,
    RD_REGISTERING,
};

struct rd_region_work {
    struct rd_region *region;
    enum rd_region_phase phase;
    uint64_t total_bytes;
    uint64_t piece_bytes; /* the last piece may be shorter */
    size_t max_threads;

    /* Runs on any of the threads. After a failure, no further piece is started. */
    int (*do_piece)(const struct rd_region_work *work, size_t index);
    void *data;
};

/* From a job. Returns the first failure, once every thread has ended. */
int rd_region_work_run(const struct rd_region_work *work);
