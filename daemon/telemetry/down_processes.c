/* SPDX-License-Identifier: MIT */
/* A history and its downs can move or go during a scan, so the down is looked up again. */
#include "daemon/telemetry/down_processes.h"

#include "daemon/process/faults.h"
#include "protocol/value.h"

#define MAX_PROCESSES 32

struct down_key {
    uint64_t node_guid, time;
    uint32_t port;
};

static struct rd_down *find_down(const struct down_key *key)
{
    const GPtrArray *histories = rd_histories();

    for (guint i = 0; i < histories->len; i++) {
        const struct rd_port_past *past = &((struct rd_history *)histories->pdata[i])->past;

        if (past->node_guid != key->node_guid || past->port != key->port)
            continue;
        RD_EACH (down, past->downs) {
            if (down->time == key->time)
                return down;
        }
    }
    return NULL;
}

static void on_answer(const struct rd_affected_processes *processes, bool is_last, void *key)
{
    struct rd_down *down = processes->has_process_count ? find_down(key) : NULL;

    if (down) {
        rd_value_clear(rd_affected_processes_record(), &down->processes);
        down->processes = rd_affected_processes_copy(processes, NULL, MAX_PROCESSES);
        rd_histories_save();
    }
    if (is_last)
        g_free(key);
}

void rd_down_find_processes(const struct rd_history *history, const struct rd_down *down)
{
    struct down_key *key = g_new(struct down_key, 1);

    *key = (struct down_key){history->past.node_guid, down->time, history->past.port};
    if (!rd_inquiry_start(history->device, down->source == RD_DOWN_WITH_DEVICE ? 0 : key->port,
                          on_answer, key))
        g_free(key);
}
