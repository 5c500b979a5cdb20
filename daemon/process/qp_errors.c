/* SPDX-License-Identifier: MIT */
/* The kernel tells only a QP's own process of its failure, so two snapshots are compared. */
#include "daemon/process/qp_errors.h"

#include "daemon/core/device.h"
#include "protocol/format.h"

#include <unistd.h>

#define MAX_QPS_NAMED 64

#define PROCESS_QP_ERROR(X) \
    X(U32, count, "How many of its QPs are newly in error") \
    X(LIST(U32), qp_nums, "The numbers of the first of them")
RD_RESULT(process_qp_error, PROCESS_QP_ERROR);

const struct rd_event_type rd_process_qp_error_event = {
    "process_qp_error", "QPs of another process were found in the error state", LOG_NOTICE,
    process_qp_error_record};

/* The worker has asked the name service already. A process that /proc hides is left to root. */
static const struct rd_user *owner_of(const struct rd_affected_process *identity)
{
    return identity->has_uid ? rd_user_add(identity->uid, false, identity->user)
                             : rd_user_add(0, false, "root");
}

static void emit(const struct rd_device *device, const struct rd_process *process, uint32_t port,
                 const struct process_qp_error *details)
{
    struct rd_affected_process identity = process->identity;
    struct rd_affected_processes one = {.processes = {&identity, 1}, .has_processes = true};
    const struct rd_user *owner = owner_of(&identity);
    g_autofree char *label = rd_affected_process_label(&identity);

    RD_SET(&identity, qps, process->amounts.qps);
    RD_SET(&one, process_count, 1);
    rd_event_emit(&(struct rd_event){&rd_process_qp_error_event, device, port, .owner = owner,
                                     .cause = owner, .processes = &one, .details = details},
                  "On %s, %u QP%s of %s went into the error state.", device->name, details->count,
                  rd_plural(details->count), label);
}

static void report_process(const struct rd_device *device, const struct rd_snapshot *before,
                           const struct rd_process *process)
{
    const GPtrArray *qps = process->tracked[RD_TRACKED_QP];
    uint32_t numbers[MAX_QPS_NAMED], port = 0;
    struct process_qp_error details = {.qp_nums.items = numbers};

    for (guint i = 0; i < qps->len; i++) {
        const struct rd_tracked *qp = qps->pdata[i];
        const struct rd_tracked *old = rd_snapshot_find_qp(before, qp);

        if (qp->qp_state != IBV_QPS_ERR || (old && old->qp_state == IBV_QPS_ERR))
            continue;
        port = details.count == 0 || port == qp->port ? qp->port : 0;
        if (details.count++ < MAX_QPS_NAMED)
            numbers[details.qp_nums.count++] = qp->qp_num;
    }
    if (details.count > 0)
        emit(device, process, port, &details);
}

/* The daemon's own QPs are its clients' objects, which have events of their own. */
void rd_qp_errors_report(const struct rd_device *device, const struct rd_snapshot *before,
                         const struct rd_snapshot *now)
{
    for (guint i = 0; i < now->processes->len; i++) {
        const struct rd_process *process = now->processes->pdata[i];

        if (process->qp_states[IBV_QPS_ERR] > 0 && (pid_t)process->identity.pid != getpid())
            report_process(device, before, process);
    }
}
