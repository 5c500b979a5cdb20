/* SPDX-License-Identifier: MIT */
/* process.list. */
#include "daemon/base/job.h"
#include "daemon/core/request.h"
#include "daemon/device/queries.h"
#include "daemon/process/host_scan.h"
#include "daemon/verbs/qp.h"
#include "protocol/encode.h"
#include "protocol/value.h"
#include "protocol/writer.h"

#include <inttypes.h>
#include <string.h>

#define MAX_PEERS 16
#define MAX_DETAILS 10000

/* More entries than this are encoded on a worker. */
#define SMALL_REPLY_ENTRIES 256

/* The kernel's enum ib_qp_type. mlx5's DC QPs are "driver". */
static const struct rd_name tracked_qp_types[] = {
    {"rc", 2},       {"uc", 3},        {"ud", 4},       {"raw_packet", 8},
    {"xrc_send", 9}, {"xrc_recv", 10}, {"driver", 255}, {0},
};

#define PROCESS_QUERY(X) \
    X(DEVICE, device, "Only this device") \
    X(U32, pid, "Only this process, with each of its QPs and connections", .min = 1)
RD_PARAMS(process_query, PROCESS_QUERY);

#define PROCESS_QP(X) \
    X(U32, qp_num, "Its number", .column = true) \
    X(U32, port, "Its port; null before it has one", .nullable = true, .column = true) \
    X(ENUM(tracked_qp_types), qp_type, "Its transport", .nullable = true, .column = true) \
    X(ENUM(rd_qp_states), qp_state, "Its state", .nullable = true, .column = true) \
    X(U32, dest_qp_num, "Number of its peer", .nullable = true, .column = true) \
    X(U32, sq_psn, "Sequence number of the next packet that it sends", .column = true) \
    X(BOOL, moving, "As for the process", .nullable = true, .column = true)
RD_RESULT(process_qp, PROCESS_QP);

#define PROCESS_CONNECTION(X) \
    X(STRING, local, "Its own address and port", .nullable = true, .column = true) \
    X(STRING, remote, "Its peer's; null for a listener", .nullable = true, .column = true) \
    X(U32, qp_num, "Its QP", .nullable = true, .column = true)
RD_RESULT(process_connection, PROCESS_CONNECTION);

#define QP_STATE_COUNTS(X) \
    X(U32, reset, "QPs in this state") \
    X(U32, init, "QPs in this state") \
    X(U32, rtr, "QPs in this state") \
    X(U32, rts, "QPs in this state") \
    X(U32, sqd, "QPs in this state") \
    X(U32, sqe, "QPs in this state") \
    X(U32, err, "QPs in this state")
RD_RESULT(qp_state_counts, QP_STATE_COUNTS);

#define PROCESS_ITEM(X) \
    X(U32, pid, "The process, as the daemon sees it", .column = true) \
    X(STRING, command, "Its name; null if /proc hides it", .nullable = true, .column = true) \
    X(STRING, user, "Its real user; null if /proc hides it", .nullable = true, .column = true) \
    X(STRUCT(rd_workload), workload, "The job that it is part of", .nullable = true, \
      .column = true) \
    X(DEVICE, device, "The device", .column = true) \
    X(INLINE(rd_amounts), amounts, "") \
    X(STRUCT(qp_state_counts), qp_states, "Its QPs by state") \
    X(BOOL, moving, \
      "Whether a QP's sequence numbers changed within interval_ms; null if that cannot be told", \
      .nullable = true) \
    X(COUNT, interval_ms, "Time since the reading that this one is compared with", .unit = "ms", \
      .nullable = true) \
    X(LIST(STRING), peers, "The first 16 addresses that it is connected to through rdma_cm") \
    X(U32, peer_count, "How many such addresses there are") \
    X(U64, retransmissions, "Timeouts and sequence errors after which it sent again", \
      .nullable = true) \
    X(U64, errors, "Its completions with an error", .nullable = true) \
    X(U64, xmit_bytes, "Bytes that it sent", .unit = "bytes", .nullable = true) \
    X(U64, rcv_bytes, "Bytes that it received", .unit = "bytes", .nullable = true) \
    X(STRING, counters_problem, "Why some of those four are null", .optional = true) \
    X(RAW, counters, "With \"pid\": each counter that is bound to it, as a decimal string", \
      .optional = true) \
    X(LIST(STRUCT(process_qp)), qp_list, "With \"pid\": its first 10000 QPs", .optional = true) \
    X(LIST(STRUCT(process_connection)), connections, \
      "With \"pid\": its first 10000 rdma_cm connections and listeners", .optional = true)
RD_RESULT(process_item, PROCESS_ITEM);

#define DEVICE_TOTAL(X) \
    X(DEVICE, device, "The device", .column = true) \
    X(COUNT, monotonic_us, "When it was read, on a clock that is never set", .unit = "us") \
    X(U32, processes, "All its processes, also those that you may not see", .column = true) \
    X(INLINE(rd_amounts), amounts, "") \
    X(STRUCT(rd_amounts), kernel, "The part of those that the kernel uses itself") \
    X(STRUCT(rd_amounts), unattributed, "The part whose process cannot be told")
RD_RESULT(device_total, DEVICE_TOTAL);

#define DEVICE_PROBLEM(X) \
    X(DEVICE, device, "The device", .column = true) \
    X(STRING, problem, "Why it is in neither list", .column = true)
RD_RESULT(device_problem, DEVICE_PROBLEM);

#define PROCESS_LIST(X) \
    X(LIST(STRUCT(process_item)), items, "One for each device and process that you may see") \
    X(LIST(STRUCT(device_total)), totals, "The sums for each device") \
    X(LIST(STRUCT(device_problem)), problems, "The devices that could not be read")
RD_RESULT(process_list, PROCESS_LIST);

struct listing {
    struct rd_job job;
    struct rd_request *request;
    GArray *scans;
};

static struct process_qp describe_qp(const struct rd_snapshot *snapshot,
                                     const struct rd_tracked *qp)
{
    enum rd_motion motion = rd_snapshot_motion(snapshot, qp);

    return (struct process_qp){
        .qp_num = qp->qp_num,
        .port = qp->port,
        .has_port = qp->port != 0,
        .qp_type = qp->qp_type,
        .has_qp_type = rd_name_of(tracked_qp_types, qp->qp_type) != NULL,
        .qp_state = qp->qp_state,
        .has_qp_state = qp->qp_state <= IBV_QPS_ERR,
        .dest_qp_num = qp->dest_qp_num,
        .has_dest_qp_num = qp->dest_qp_num != 0,
        .sq_psn = qp->send_psn,
        .moving = motion == RD_MOVING,
        .has_moving = motion != RD_MOTION_UNKNOWN,
    };
}

static struct process_connection describe_connection(const struct rd_tracked *id)
{
    return (struct process_connection){
        .local = g_strdup(id->local),
        .has_local = id->local != NULL,
        .remote = g_strdup(id->remote),
        .has_remote = id->remote != NULL,
        .qp_num = id->qp_num,
        .has_qp_num = id->qp_num != RD_NO_ID,
    };
}

static char *encode_counters(GHashTable *counters)
{
    g_autoptr(GList) names = g_list_sort(g_hash_table_get_keys(counters), (GCompareFunc)strcmp);
    GString *out = g_string_new("{");

    for (const GList *name = names; name; name = name->next) {
        rd_write_key(out, name->data);
        rd_write_stringf(out, "%" PRIu64, *(uint64_t *)g_hash_table_lookup(counters, name->data));
    }
    rd_write_close(out, '}');
    return g_string_free(out, FALSE);
}

static void add_details(struct process_item *item, const struct rd_snapshot *snapshot,
                        const struct rd_process *process)
{
    const GPtrArray *qps = process->tracked[RD_TRACKED_QP];
    const GPtrArray *ids = process->tracked[RD_TRACKED_CM_ID];

    item->has_qp_list = item->has_connections = true;
    RD_LIST_ALLOCATE(item->qp_list, MIN(qps->len, MAX_DETAILS));
    for (size_t i = 0; i < item->qp_list.count; i++)
        item->qp_list.items[i] = describe_qp(snapshot, qps->pdata[i]);
    RD_LIST_ALLOCATE(item->connections, MIN(ids->len, MAX_DETAILS));
    for (size_t i = 0; i < item->connections.count; i++)
        item->connections.items[i] = describe_connection(ids->pdata[i]);
    if (process->counters)
        RD_SET(item, counters, encode_counters(process->counters));
}

static void add_peers(struct process_item *item, const GPtrArray *ids)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    item->peers.items = g_new(char *, MAX_PEERS);
    for (guint i = 0; i < ids->len; i++) {
        const char *remote = ((const struct rd_tracked *)ids->pdata[i])->remote;

        if (!remote)
            continue;

        bool has_brackets = remote[0] == '[';
        char *address = g_strndup(remote + has_brackets,
                                  strrchr(remote, ':') - remote - (has_brackets ? 2 : 0));

        if (g_hash_table_add(seen, address) && item->peers.count < MAX_PEERS)
            item->peers.items[item->peers.count++] = g_strdup(address);
    }
    item->peer_count = g_hash_table_size(seen);
}

static void add_figures(struct process_item *item, const struct rd_process *process)
{
    item->has_retransmissions =
        rd_process_figure(process, RD_RETRANSMISSIONS, &item->retransmissions);
    item->has_errors = rd_process_figure(process, RD_ERROR_COMPLETIONS, &item->errors);
    item->has_xmit_bytes = rd_process_figure(process, RD_SENT_BYTES, &item->xmit_bytes);
    item->has_rcv_bytes = rd_process_figure(process, RD_RECEIVED_BYTES, &item->rcv_bytes);
    if (!process->counters)
        RD_SET(item, counters_problem,
               g_strdup_printf("No counters are bound to its QPs alone. On mlx5, \"rdma statistic "
                               "qp set link %s/1 auto pid on\" binds those of later QPs.",
                               item->device));
    else if (!item->has_xmit_bytes)
        RD_SET(item, counters_problem, g_strdup("The driver counts no bytes for its QPs."));
}

static void describe(struct process_item *item, const struct rd_device_scan *scan,
                     const struct rd_process *process)
{
    const struct rd_affected_process *identity = &process->identity;
    const uint32_t *states = process->qp_states;

    *item = (struct process_item){
        .pid = identity->pid,
        .command = g_strdup(identity->command),
        .has_command = identity->has_command,
        .user = g_strdup(identity->user),
        .has_user = identity->has_user,
        .workload = identity->workload,
        .has_workload = identity->has_workload,
        .device = g_strdup(scan->device),
        .amounts = process->amounts,
        .qp_states = {.reset = states[IBV_QPS_RESET],
                      .init = states[IBV_QPS_INIT],
                      .rtr = states[IBV_QPS_RTR],
                      .rts = states[IBV_QPS_RTS],
                      .sqd = states[IBV_QPS_SQD],
                      .sqe = states[IBV_QPS_SQE],
                      .err = states[IBV_QPS_ERR]},
        .moving = process->motion == RD_MOVING,
        .has_moving = process->motion != RD_MOTION_UNKNOWN,
        .interval_ms = scan->snapshot->interval_us / 1000,
        .has_interval_ms = scan->snapshot->interval_us != 0,
    };
    item->workload.name = g_strdup(identity->workload.name);
    add_peers(item, process->tracked[RD_TRACKED_CM_ID]);
    add_figures(item, process);
}

static void add_device(struct process_list *list, const struct rd_request *request,
                       const struct rd_device_scan *scan)
{
    const struct process_query *query = request->decoded;
    const struct rd_snapshot *snapshot = scan->snapshot;
    struct device_total *total = &list->totals.items[list->totals.count++];

    *total = (struct device_total){.device = g_strdup(scan->device),
                                   .monotonic_us = snapshot->time,
                                   .amounts = snapshot->total,
                                   .kernel = snapshot->kernel,
                                   .unattributed = snapshot->unattributed};
    list->items.items = g_renew(struct process_item, list->items.items,
                                list->items.count + snapshot->processes->len);
    for (guint i = 0; i < snapshot->processes->len; i++) {
        const struct rd_process *process = snapshot->processes->pdata[i];
        const struct rd_affected_process *identity = &process->identity;

        if (rd_process_is_idle_daemon(process))
            continue;
        total->processes++;
        if ((query->has_pid && query->pid != identity->pid) ||
            !rd_session_sees_process(request->session, identity->has_uid, identity->uid))
            continue;
        describe(&list->items.items[list->items.count++], scan, process);
        if (query->has_pid)
            add_details(&list->items.items[list->items.count - 1], snapshot, process);
    }
}

static void encode(struct rd_job *job)
{
    const struct listing *listing = RD_CONTAINER(job, struct listing, job);
    struct process_list list = {
        .totals.items = g_new(struct device_total, listing->scans->len),
        .problems.items = g_new(struct device_problem, listing->scans->len),
    };

    for (guint i = 0; i < listing->scans->len; i++) {
        const struct rd_device_scan *scan =
            &g_array_index(listing->scans, struct rd_device_scan, i);

        if (scan->snapshot)
            add_device(&list, listing->request, scan);
        else
            list.problems.items[list.problems.count++] = (struct device_problem){
                .device = g_strdup(scan->device), .problem = g_strdup(scan->problem)};
    }
    rd_encode(&(struct rd_encoder){.out = listing->request->result}, process_list_record(), &list);
    rd_value_clear(process_list_record(), &list);
}

static void on_encoded(struct rd_job *job)
{
    g_autofree struct listing *listing = RD_CONTAINER(job, struct listing, job);

    g_array_unref(listing->scans);
    rd_request_answer(listing->request);
    rd_request_finish(listing->request);
}

static void on_scanned(GArray *scans, void *data)
{
    struct rd_request *request = data;
    const struct process_query *query = request->decoded;
    struct listing *listing = g_new(struct listing, 1);
    size_t entries = 0;

    for (guint i = 0; i < scans->len; i++) {
        const struct rd_snapshot *snapshot =
            g_array_index(scans, struct rd_device_scan, i).snapshot;

        if (snapshot)
            entries += snapshot->processes->len + snapshot->dump.lists[RD_TRACKED_CM_ID]->len +
                       (query->has_pid ? snapshot->total.qps : 0);
    }
    *listing = (struct listing){
        {.run = encode, .done = on_encoded, .user = request->session->user}, request, scans};
    rd_job_compute(&listing->job, entries > SMALL_REPLY_ENTRIES);
}

static void start(struct rd_request *request, const void *params)
{
    const struct process_query *query = params;
    const struct rd_device *device =
        query->device ? rd_device_find_usable(query->device, &request->error) : NULL;

    if (query->device && !device) {
        rd_request_answer(request);
        return rd_request_finish(request);
    }
    rd_scan_devices(device, on_scanned, request);
}

static const struct rd_method methods[] = {
    {"process.list", "List the processes that use RDMA, whoever started them", process_query_record,
     process_list_record, .start = start, RD_QUERY},
    {0},
};

static const struct rd_group groups[] = {{"process", "Every program's use of the devices"}, {0}};

RD_MODULE(process_list, .groups = groups, .methods = methods);
