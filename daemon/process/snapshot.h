/* SPDX-License-Identifier: MIT */
/* The processes that use one device, at one time. */
#pragma once

#include "daemon/process/owners.h"

/* What can be worked out from a process's counters. */
enum rd_figure {
    RD_RETRANSMISSIONS,
    RD_ERROR_COMPLETIONS,
    RD_SENT_BYTES,
    RD_RECEIVED_BYTES,
};

/* Counted atomically, and never changed once it is shared. */
struct rd_snapshot {
    int64_t time;        /* monotonic: when the dump began */
    int64_t interval_us; /* since the snapshot that motion is judged by; 0 if there was none */
    struct rd_dump dump;
    GPtrArray *processes; /* rd_process, by pid */
    struct rd_amounts total, kernel, unattributed;
    GHashTable *qps;     /* number -> rd_tracked */
    GHashTable *motions; /* rd_tracked -> rd_motion */
};

/*
 * On a worker. Takes over the dump. `claims` maps QP numbers to pids. It may be NULL, and so may
 * the earlier snapshot `baseline`.
 */
struct rd_snapshot *rd_snapshot_new(struct rd_dump *dump, int64_t time, GHashTable *claims,
                                    const struct rd_snapshot *baseline);

/* Both accept NULL. */
struct rd_snapshot *rd_snapshot_ref(const struct rd_snapshot *snapshot);
void rd_snapshot_unref(struct rd_snapshot *snapshot);

static inline bool rd_snapshot_has_qps(const struct rd_snapshot *snapshot)
{
    return snapshot->dump.outcomes[RD_TRACKED_QP] == 0;
}

/* The same QP in another snapshot, which may be NULL; or NULL. */
const struct rd_tracked *rd_snapshot_find_qp(const struct rd_snapshot *snapshot,
                                             const struct rd_tracked *qp);

enum rd_motion rd_snapshot_motion(const struct rd_snapshot *snapshot, const struct rd_tracked *qp);

/* False if the process has none of the counters that make up the figure. */
bool rd_process_figure(const struct rd_process *process, enum rd_figure figure, uint64_t *value);

void rd_amounts_add(struct rd_amounts *sum, const struct rd_amounts *amounts);

/* The daemon has a context on every device, which alone is not worth listing. */
bool rd_process_is_idle_daemon(const struct rd_process *process);
