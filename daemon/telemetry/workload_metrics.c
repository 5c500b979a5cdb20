/* SPDX-License-Identifier: MIT */
/* Sums of each device's processes by workload, for a bounded number of workloads. */
#include "daemon/telemetry/workload_metrics.h"

#include "daemon/base/settings.h"
#include "daemon/process/host_scan.h"

#include <string.h>

/* The kernel's counts go with their QPs, so a sum of them can fall, and is no counter. */
/* clang-format off */
static const struct rd_metric
    readable = {"workloads_readable", "gauge", "Whether the device's processes could be listed"},
    omitted = {"workloads_omitted", "gauge", "Workloads that are added up under the type other"},
    processes = {"workload_processes", "gauge", "Processes that use the device"},
    qps = {"workload_qps", "gauge", "QPs, without those made through DevX"},
    qps_in_error = {"workload_qps_in_error", "gauge", "QPs in the error state"},
    cqs = {"workload_cqs", "gauge", "CQs"},
    mrs = {"workload_mrs", "gauge", "MRs"},
    registered = {"workload_registered_bytes", "gauge", "The sum of the MRs' lengths"},
    figures[] = {
        [RD_RETRANSMISSIONS] = {"workload_retransmissions", "gauge", "Retransmissions of the present processes"},
        [RD_ERROR_COMPLETIONS] = {"workload_errors", "gauge", "Completions with an error, of the present processes"},
        [RD_SENT_BYTES] = {"workload_sent_bytes", "gauge", "Bytes that the present processes have sent"},
        [RD_RECEIVED_BYTES] = {"workload_received_bytes", "gauge", "Bytes that the present processes have received"},
    };
/* clang-format on */

struct sum {
    const char *type, *name;
    uint64_t processes, qps_in_error;
    struct rd_amounts amounts;
    uint64_t figures[G_N_ELEMENTS(figures)];
    bool lacks[G_N_ELEMENTS(figures)]; /* a process with QPs has no such counter */
};

struct refresh {
    void (*done)(void *data);
    void *data;
};

static GArray *last_scans;

static void on_scanned(GArray *scans, void *data)
{
    g_autofree struct refresh *refresh = data;

    g_clear_pointer(&last_scans, g_array_unref);
    last_scans = scans;
    refresh->done(refresh->data);
}

void rd_workload_metrics_refresh(void (*done)(void *data), void *data)
{
    struct refresh refresh = {done, data};

    if (rd_settings()->processes.metrics)
        rd_scan_devices(NULL, on_scanned, g_memdup2(&refresh, sizeof(refresh)));
    else
        done(data);
}

static void add_sum(struct sum *to, const struct sum *from)
{
    to->processes += from->processes;
    to->qps_in_error += from->qps_in_error;
    rd_amounts_add(&to->amounts, &from->amounts);
    for (size_t i = 0; i < G_N_ELEMENTS(figures); i++) {
        to->figures[i] += from->figures[i];
        to->lacks[i] |= from->lacks[i];
    }
}

static void add_process(GHashTable *sums, const struct rd_process *process)
{
    const struct rd_workload *workload = &process->identity.workload;
    struct sum one = {workload->name ? rd_name_of(rd_workload_types, workload->type) : "none",
                      workload->name ? workload->name : "", 1, process->qp_states[IBV_QPS_ERR],
                      .amounts = process->amounts};
    g_autofree char *key = g_strconcat(one.type, " ", one.name, NULL);
    struct sum *sum = g_hash_table_lookup(sums, key);

    for (size_t i = 0; i < G_N_ELEMENTS(figures); i++)
        one.lacks[i] = !rd_process_figure(process, i, &one.figures[i]) && process->amounts.qps > 0;
    if (sum)
        add_sum(sum, &one);
    else
        g_hash_table_insert(sums, g_steal_pointer(&key), g_memdup2(&one, sizeof(one)));
}

static int most_qps_first(const void *first, const void *second)
{
    const struct sum *a = first, *b = second;

    if (a->amounts.qps != b->amounts.qps)
        return a->amounts.qps > b->amounts.qps ? -1 : 1;
    return strcmp(a->name, b->name);
}

static void expose_sum(struct rd_exposition *out, const char *device, const struct sum *sum)
{
    const char *const *labels =
        RD_LABELS("device", device, "workload_type", sum->type, "workload", sum->name);

    rd_expose(out, &processes, labels, sum->processes);
    rd_expose(out, &qps, labels, sum->amounts.qps);
    rd_expose(out, &qps_in_error, labels, sum->qps_in_error);
    rd_expose(out, &cqs, labels, sum->amounts.cqs);
    rd_expose(out, &mrs, labels, sum->amounts.mrs);
    rd_expose(out, &registered, labels, sum->amounts.registered_bytes);
    for (size_t i = 0; i < G_N_ELEMENTS(figures); i++) {
        if (sum->amounts.qps > 0 && !sum->lacks[i])
            rd_expose(out, &figures[i], labels, sum->figures[i]);
    }
}

static void expose_device(struct rd_exposition *out, const struct rd_device_scan *scan)
{
    g_autoptr(GHashTable) sums = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    const GPtrArray *all = scan->snapshot->processes;
    struct sum other = {.type = "other", .name = ""};
    uint32_t room = rd_settings()->processes.max_workloads, left_out = 0;

    for (guint i = 0; i < all->len; i++) {
        if (!rd_process_is_idle_daemon(all->pdata[i]))
            add_process(sums, all->pdata[i]);
    }

    g_autoptr(GList) sorted = g_list_sort(g_hash_table_get_values(sums), most_qps_first);

    for (const GList *link = sorted; link; link = link->next) {
        if (room > 0) {
            expose_sum(out, scan->device, link->data);
            room--;
        } else {
            add_sum(&other, link->data);
            left_out++;
        }
    }
    if (left_out > 0)
        expose_sum(out, scan->device, &other);
    rd_expose(out, &omitted, RD_LABELS("device", scan->device), left_out);
}

void rd_workload_metrics_expose(struct rd_exposition *out)
{
    for (guint i = 0; rd_settings()->processes.metrics && last_scans && i < last_scans->len; i++) {
        const struct rd_device_scan *scan = &g_array_index(last_scans, struct rd_device_scan, i);

        rd_expose(out, &readable, RD_LABELS("device", scan->device), scan->snapshot != NULL);
        if (scan->snapshot)
            expose_device(out, scan);
    }
}
