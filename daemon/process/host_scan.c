/* SPDX-License-Identifier: MIT */
/* Waiting for every device's scan, and saying why one gave nothing. */
#include "daemon/process/host_scan.h"

#include "daemon/base/job.h"

struct host_scan {
    GArray *scans;
    size_t pending;
    void (*done)(GArray *scans, void *data);
    void *data;
    struct rd_work completion;
};

struct part {
    struct host_scan *whole;
    guint index;
};

static void clear_scan(void *data)
{
    struct rd_device_scan *scan = data;

    rd_snapshot_unref(scan->snapshot);
    g_free(scan->problem);
}

static void finish(struct rd_work *work)
{
    g_autofree struct host_scan *whole = RD_CONTAINER(work, struct host_scan, completion);

    whole->done(whole->scans, whole->data);
}

static void release(struct host_scan *whole)
{
    if (--whole->pending > 0)
        return;
    if (whole->completion.user)
        rd_work_queue(&whole->completion);
    else
        finish(&whole->completion);
}

/* Counters are an extra, so a failure to list those is none of the scan's. */
static char *problem_of(const struct rd_snapshot *snapshot)
{
    if (!snapshot)
        return g_strdup("The kernel did not list its resources in time.");
    for (int type = 0; type < RD_TRACKED_COUNTER; type++) {
        if (snapshot->dump.outcomes[type] < 0)
            return g_strdup_printf("The kernel cannot list its resources: %s.",
                                   g_strerror(-snapshot->dump.outcomes[type]));
    }
    return NULL;
}

static void on_scanned(const struct rd_snapshot *snapshot,
                       const struct rd_snapshot *previous G_GNUC_UNUSED, void *data)
{
    g_autofree struct part *part = data;
    struct rd_device_scan *scan =
        &g_array_index(part->whole->scans, struct rd_device_scan, part->index);

    scan->problem = problem_of(snapshot);
    scan->snapshot = scan->problem ? NULL : rd_snapshot_ref(snapshot);
    release(part->whole);
}

static void add_device(struct host_scan *whole, const struct rd_device *device)
{
    struct rd_device_scan scan = {.device = device->name};
    struct part part = {whole, whole->scans->len};

    if (rd_device_is_tracked(device)) {
        whole->pending++;
        rd_scan(device, RD_SCAN_FOR_LIST, on_scanned, g_memdup2(&part, sizeof(part)));
    } else {
        scan.problem = g_strdup("RDMA netlink does not know this device.");
    }
    g_array_append_val(whole->scans, scan);
}

void rd_scan_devices(const struct rd_device *device, void (*done)(GArray *scans, void *data),
                     void *data)
{
    const GPtrArray *devices = rd_devices();
    struct host_scan *whole = g_new(struct host_scan, 1);

    *whole = (struct host_scan){g_array_new(FALSE, FALSE, sizeof(struct rd_device_scan)),
                                1,
                                done,
                                data,
                                {.run = finish, .user = rd_slice_user()}};
    g_array_set_clear_func(whole->scans, clear_scan);
    for (guint i = 0; i < devices->len; i++) {
        const struct rd_device *each = devices->pdata[i];

        if (each->is_usable && (!device || each == device))
            add_device(whole, each);
    }
    release(whole);
}
