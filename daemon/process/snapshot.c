/* SPDX-License-Identifier: MIT */
/* Adding up a dump by process. */
#include "daemon/process/snapshot.h"

#include <unistd.h>

/* The kernel's IB_QPT_RAW_PACKET, which has no sequence numbers. */
#define QPT_RAW_PACKET 8

/* By mlx5's names. The first four each count an event after which packets are sent again. */
static const char *const figure_counters[][5] = {
    [RD_RETRANSMISSIONS] = {"local_ack_timeout_err", "packet_seq_err", "implied_nak_seq_err",
                            "roce_adp_retrans"},
    [RD_ERROR_COMPLETIONS] = {"req_cqe_error", "resp_cqe_error"},
    [RD_SENT_BYTES] = {"rdma_tx_bytes"},
    [RD_RECEIVED_BYTES] = {"rdma_rx_bytes"},
};

bool rd_process_figure(const struct rd_process *process, enum rd_figure figure, uint64_t *value)
{
    bool is_known = false;

    *value = 0;
    for (const char *const *name = figure_counters[figure]; *name && process->counters; name++) {
        const uint64_t *part = g_hash_table_lookup(process->counters, g_intern_string(*name));

        is_known |= part != NULL;
        *value += part ? *part : 0;
    }
    return is_known;
}

bool rd_process_is_idle_daemon(const struct rd_process *process)
{
    const struct rd_amounts *amounts = &process->amounts;

    return !amounts->qps && !amounts->cqs && !amounts->mrs &&
           (pid_t)process->identity.pid == getpid();
}

/* An MR may span the whole address space, so the sum of lengths stops at its maximum. */
void rd_amounts_add(struct rd_amounts *sum, const struct rd_amounts *amounts)
{
    sum->qps += amounts->qps;
    sum->cqs += amounts->cqs;
    sum->mrs += amounts->mrs;
    sum->registered_bytes += MIN(amounts->registered_bytes, INT64_MAX - sum->registered_bytes);
}

const struct rd_tracked *rd_snapshot_find_qp(const struct rd_snapshot *snapshot,
                                             const struct rd_tracked *qp)
{
    const struct rd_tracked *same =
        snapshot ? g_hash_table_lookup(snapshot->qps, GUINT_TO_POINTER(qp->qp_num)) : NULL;

    return same && same->pd == qp->pd ? same : NULL;
}

enum rd_motion rd_snapshot_motion(const struct rd_snapshot *snapshot, const struct rd_tracked *qp)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(snapshot->motions, qp));
}

/* Connecting a QP sets its sequence numbers too, so only two readings in one state tell. */
static enum rd_motion motion_of(const struct rd_tracked *qp, const struct rd_tracked *before)
{
    if (qp->qp_state < IBV_QPS_RTR || qp->qp_state == IBV_QPS_ERR)
        return RD_STILL;
    if (!before || before->qp_state != qp->qp_state || qp->qp_type == QPT_RAW_PACKET)
        return RD_MOTION_UNKNOWN;
    return qp->send_psn != before->send_psn || qp->recv_psn != before->recv_psn ? RD_MOVING
                                                                                : RD_STILL;
}

static void add_qp(struct rd_snapshot *snapshot, const struct rd_tracked *qp,
                   const struct rd_snapshot *baseline)
{
    enum rd_motion motion = motion_of(qp, rd_snapshot_find_qp(baseline, qp));

    g_hash_table_insert(snapshot->qps, GUINT_TO_POINTER(qp->qp_num), (void *)qp);
    g_hash_table_insert(snapshot->motions, (void *)qp, GUINT_TO_POINTER(motion));
    qp->owner->motion = MAX(qp->owner->motion, motion);
    if (qp->qp_state <= IBV_QPS_ERR)
        qp->owner->qp_states[qp->qp_state]++;
}

static void add_amounts(struct rd_snapshot *snapshot, int type, const struct rd_tracked *item)
{
    struct rd_amounts one = {.qps = type == RD_TRACKED_QP,
                             .cqs = type == RD_TRACKED_CQ,
                             .mrs = type == RD_TRACKED_MR,
                             .registered_bytes = item->length};

    rd_amounts_add(&snapshot->total, &one);
    if (item->owner)
        rd_amounts_add(&item->owner->amounts, &one);
    else
        rd_amounts_add(item->is_kernels ? &snapshot->kernel : &snapshot->unattributed, &one);
}

static void add_value(void *name, void *value, void *counters)
{
    if (!g_hash_table_contains(counters, name))
        g_hash_table_insert(counters, name, g_new0(uint64_t, 1));
    *(uint64_t *)g_hash_table_lookup(counters, name) += *(const uint64_t *)value;
}

/* A set of counters that several processes share says nothing about any one of them. */
static void add_counters(const struct rd_snapshot *snapshot, const struct rd_tracked *set)
{
    struct rd_process *owner = NULL;

    for (guint i = 0; set->bound_qps && i < set->bound_qps->len; i++) {
        const struct rd_tracked *qp = g_hash_table_lookup(
            snapshot->qps, GUINT_TO_POINTER(g_array_index(set->bound_qps, uint32_t, i)));

        if (!qp || (owner && owner != qp->owner))
            return;
        owner = qp->owner;
    }
    if (!owner)
        return;
    if (!owner->counters)
        owner->counters = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_hash_table_foreach(set->values, add_value, owner->counters);
}

struct rd_snapshot *rd_snapshot_new(struct rd_dump *dump, int64_t time, GHashTable *claims,
                                    const struct rd_snapshot *baseline)
{
    struct rd_snapshot *snapshot = g_atomic_rc_box_new(struct rd_snapshot);

    *snapshot = (struct rd_snapshot){
        .time = time,
        .interval_us = baseline ? time - baseline->time : 0,
        .dump = *dump,
        .processes = rd_owners_find(dump, claims),
        .qps = g_hash_table_new(NULL, NULL),
        .motions = g_hash_table_new(NULL, NULL),
    };
    *dump = (struct rd_dump){0};
    for (int type = 0; type < RD_TRACKED_COUNTER; type++) {
        RD_EACH_TRACKED (item, snapshot->dump.lists[type]) {
            add_amounts(snapshot, type, item);
            if (item->owner)
                g_ptr_array_add(item->owner->tracked[type], item);
            if (item->owner && type == RD_TRACKED_QP)
                add_qp(snapshot, item, baseline);
        }
    }
    RD_EACH_TRACKED (set, snapshot->dump.lists[RD_TRACKED_COUNTER])
        add_counters(snapshot, set);
    return snapshot;
}

struct rd_snapshot *rd_snapshot_ref(const struct rd_snapshot *snapshot)
{
    return snapshot ? g_atomic_rc_box_acquire((struct rd_snapshot *)snapshot) : NULL;
}

static void clear_snapshot(void *data)
{
    struct rd_snapshot *snapshot = data;

    g_hash_table_unref(snapshot->motions);
    g_hash_table_unref(snapshot->qps);
    g_ptr_array_unref(snapshot->processes);
    rd_dump_clear(&snapshot->dump);
}

void rd_snapshot_unref(struct rd_snapshot *snapshot)
{
    if (snapshot)
        g_atomic_rc_box_release_full(snapshot, clear_snapshot);
}
