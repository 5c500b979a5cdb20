/* SPDX-License-Identifier: MIT */
/* Threads for long work on a region, and its progress events. */
#include "daemon/region/progress.h"

#include "daemon/base/settings.h"
#include "protocol/format.h"

/* Few enough that one region cannot flood the event log. */
#define MAX_REPORTS 50
#define MIN_BYTES_PER_REPORT (32 * RD_MIB)

static const struct rd_name phases[] = {
    {"faulting", RD_FAULTING}, {"registering", RD_REGISTERING}, {0}};

#define REGION_PROGRESS(X) \
    X(STRING, name, "Name of the region", .nullable = true) \
    X(ENUM(phases), phase, "What is being done; each phase counts from 0") \
    X(SIZE, done_bytes, "How much of the phase is done") \
    X(SIZE, total_bytes, "How much it has; when registering, the size once for each device")
RD_RESULT(region_progress, REGION_PROGRESS);

const struct rd_event_type rd_region_progress_event = {
    "region_progress", "A region that is being created has come further", LOG_DEBUG,
    region_progress_record};

struct report {
    const struct rd_region *region;
    struct region_progress progress;
};

struct team {
    const struct rd_region_work *work;
    pthread_mutex_t lock; /* guards the rest */
    uint64_t started_bytes, done_bytes, reported_bytes;
    int outcome;
};

static void emit(void *data)
{
    g_autofree struct report *report = data;
    const struct region_progress *progress = &report->progress;

    rd_event_emit(&(struct rd_event){.type = &rd_region_progress_event,
                                     .object = report->region->object,
                                     .details = progress},
                  "Region %s: %s of %s %s.", rd_region_label(report->region),
                  rd_format_size(progress->done_bytes).text,
                  rd_format_size(progress->total_bytes).text,
                  progress->phase == RD_FAULTING ? "faulted in" : "registered");
}

static void post_report(struct team *team)
{
    const struct rd_region_work *work = team->work;
    struct report *report = g_new(struct report, 1);

    *report = (struct report){work->region,
                              {.name = work->region->object->first_name,
                               .phase = work->phase,
                               .done_bytes = team->done_bytes,
                               .total_bytes = work->total_bytes}};
    team->reported_bytes = team->done_bytes;
    rd_job_post(emit, report);
}

static bool is_worth_reporting(const struct team *team)
{
    uint64_t total = team->work->total_bytes;

    return team->done_bytes == total || team->done_bytes - team->reported_bytes >=
                                            MAX(total / MAX_REPORTS, MIN_BYTES_PER_REPORT);
}

static void *take_pieces(void *data)
{
    struct team *team = data;
    const struct rd_region_work *work = team->work;

    pthread_mutex_lock(&team->lock);
    while (team->outcome == 0 && team->started_bytes < work->total_bytes) {
        size_t index = team->started_bytes / work->piece_bytes;
        uint64_t length = MIN(work->piece_bytes, work->total_bytes - team->started_bytes);

        team->started_bytes += length;
        pthread_mutex_unlock(&team->lock);

        int r = work->do_piece(work, index);

        pthread_mutex_lock(&team->lock);
        team->done_bytes += length;
        if (team->outcome == 0)
            team->outcome = r;
        if (team->outcome == 0 && is_worth_reporting(team))
            post_report(team);
    }
    pthread_mutex_unlock(&team->lock);
    return NULL;
}

int rd_region_work_run(const struct rd_region_work *work)
{
    g_autoptr(GArray) threads = g_array_new(FALSE, FALSE, sizeof(pthread_t));
    struct team team = {.work = work, .lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_t thread;

    if (work->total_bytes == 0)
        return 0;
    post_report(&team);
    /* They inherit this thread's blocked signals and its lack of capabilities. */
    while (threads->len + 1 < work->max_threads &&
           pthread_create(&thread, NULL, take_pieces, &team) == 0)
        g_array_append_val(threads, thread);
    take_pieces(&team);
    for (guint i = 0; i < threads->len; i++)
        pthread_join(g_array_index(threads, pthread_t, i), NULL);
    pthread_mutex_destroy(&team.lock);
    return team.outcome;
}
