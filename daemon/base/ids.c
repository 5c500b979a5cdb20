/* SPDX-License-Identifier: MIT */
/* The id allocator, which reserves numbers in the state directory a block at a time. */
#include "daemon/base/ids.h"

#include "daemon/base/job.h"
#include "daemon/base/log.h"
#include "daemon/base/store.h"
#include "protocol/encode.h"

#include <pthread.h>

#define RECORD "counters"
#define FORMAT_VERSION 1

/* Numbers reserved at a time: what a crash skips, at most. */
#define BLOCK 65536

#define CEILINGS(X) \
    X(COUNT, objects, "No object had a higher number", .required = true) \
    X(COUNT, events, "No event had a higher number", .required = true)
RD_PARAMS(ceilings, CEILINGS);

static _Atomic uint64_t last[RD_ID_SERIES_COUNT], ceiling[RD_ID_SERIES_COUNT];
static bool is_stored, is_reserving;

static void store_ceilings(uint64_t headroom)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    g_autoptr(GString) text = g_string_new(NULL);
    g_auto(rd_error) error = {0};

    pthread_mutex_lock(&lock);

    struct ceilings next = {.objects = last[RD_OBJECT_NUMBERS] + headroom,
                            .events = last[RD_EVENT_NUMBERS] + headroom};

    rd_encode(&(struct rd_encoder){.out = text}, ceilings_record(), &next);
    /* The daemon goes on serving after a failure, and tries again with the next block. */
    if (rd_store_write(RECORD, FORMAT_VERSION, text->str, &error) < 0)
        rd_log(LOG_ERR, "%s After a restart, ids and event numbers may be used again.",
               error.message);
    ceiling[RD_OBJECT_NUMBERS] = next.objects;
    ceiling[RD_EVENT_NUMBERS] = next.events;
    pthread_mutex_unlock(&lock);
}

static void reserve(struct rd_job *job G_GNUC_UNUSED)
{
    store_ceilings(BLOCK);
}

static void on_reserved(struct rd_job *job G_GNUC_UNUSED)
{
    is_reserving = false;
}

static void keep_ahead(enum rd_id_series series)
{
    static struct rd_job job;

    if (!is_stored || last[series] + BLOCK / 2 <= ceiling[series])
        return;
    /* Only if the disk took longer than half a block of numbers does the loop wait for it. */
    if (last[series] > ceiling[series])
        return store_ceilings(BLOCK);
    if (is_reserving)
        return;
    is_reserving = true;
    job = (struct rd_job){.run = reserve, .done = on_reserved};
    rd_job_start(&job);
}

uint64_t rd_id_next(enum rd_id_series series)
{
    uint64_t number = ++last[series];

    keep_ahead(series);
    return number;
}

uint64_t rd_id_last(enum rd_id_series series)
{
    return last[series];
}

void rd_id_pass(enum rd_id_series series, uint64_t number)
{
    if (number > last[series])
        last[series] = number;
    keep_ahead(series);
}

void rd_ids_load(void)
{
    struct ceilings ceilings = {0};
    g_auto(rd_error) error = {0};
    int r = rd_store_load(RECORD, FORMAT_VERSION, ceilings_record(), &ceilings, &error);

    if (r < 0 && r != -ENOENT) {
        rd_log(LOG_ERR, "%s Ids and event numbers continue from the clock instead.", error.message);
        /* No run hands out more than one number a microsecond. */
        ceilings.objects = ceilings.events = g_get_real_time();
    } else {
        is_stored = rd_store_is_open();
    }
    last[RD_OBJECT_NUMBERS] = ceilings.objects;
    last[RD_EVENT_NUMBERS] = ceilings.events;
    if (is_stored)
        store_ceilings(BLOCK);
}

void rd_ids_close(void)
{
    if (is_stored)
        store_ceilings(0);
}
