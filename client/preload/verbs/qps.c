/* SPDX-License-Identifier: MIT */
/*
 * The program's QPs. There are many ways to create one, but each passes through ibv_modify_qp()
 * before it carries anything, so that is where it is noted, marked and put in its leaf.
 */
#include "client/preload/verbs/qps.h"

#include "client/preload/verbs/contexts.h"
#include "client/preload/verbs/explain.h"
#include "client/preload/verbs/marking.h"
#include "client/preload/verbs/module.h"
#include "client/preload/verbs/region.h"
#include "client/preload/verbs/report.h"
#include "common/prm/command.h"
#include "common/prm/qp.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

struct qp {
    struct connection connection;
    bool is_reported; /* to the region */
    bool is_in_leaf;
    bool is_flush_known; /* it has been explained, or the program has caused it */
    bool is_error_known;
};

static int compare(const void *a, const void *b)
{
    uint32_t left = ((const struct qp *)a)->connection.qp_num;
    uint32_t right = ((const struct qp *)b)->connection.qp_num;

    return (left > right) - (left < right);
}

/* With the lock. */
static struct qp *find_qp(struct context *context, uint32_t qp_num)
{
    struct qp **found = tfind(&(struct qp){.connection.qp_num = qp_num}, &context->qps, compare);

    return found ? *found : NULL;
}

/* With the lock. NULL if memory is short. */
static struct qp *find_or_add_qp(struct context *context, uint32_t qp_num)
{
    struct qp *qp = find_qp(context, qp_num);

    if (qp || !(qp = calloc(1, sizeof(*qp))))
        return qp;
    qp->connection.qp_num = qp_num;
    if (tsearch(qp, &context->qps, compare))
        return qp;
    free(qp);
    return NULL;
}

/* NCCL has its own copy of the structure, from before it had rate_limit. */
static struct ibv_qp_attr copy_attributes(const struct ibv_qp_attr *attr, int mask)
{
    struct ibv_qp_attr copy = {0};

    memcpy(&copy, attr,
           mask & IBV_QP_RATE_LIMIT ? sizeof(copy) : offsetof(struct ibv_qp_attr, rate_limit));
    return copy;
}

static void note_attributes(struct connection *connection, const struct ibv_qp_attr *attr, int mask)
{
    if (mask & IBV_QP_PORT)
        connection->port = attr->port_num;
    if (mask & IBV_QP_AV)
        connection->address = attr->ah_attr;
    if (mask & IBV_QP_DEST_QPN) {
        connection->has_peer = true;
        connection->peer_qp_num = attr->dest_qp_num;
    }
    if (mask & IBV_QP_PATH_MTU)
        connection->path_mtu = attr->path_mtu;
    if (mask & IBV_QP_TIMEOUT)
        connection->timeout = attr->timeout;
    if (mask & IBV_QP_RETRY_CNT)
        connection->retry_count = attr->retry_cnt;
    if (mask & IBV_QP_RNR_RETRY)
        connection->rnr_retry = attr->rnr_retry;
}

static void enter_region(struct context *context, struct qp *qp, struct ibv_qp *verbs)
{
    /* A DC target has no number yet. It sends nothing, and UCX makes one just to see if it can. */
    if (!verbs->qp_num)
        return;
    if (context->region && !qp->is_reported)
        qp->is_reported = rdmad_region_report_qp(context->region, verbs) == 0;
    if (settings->leaf[0])
        qp->is_in_leaf = join_leaf(context->region, verbs);
    if (verbs->qp_type == IBV_QPT_RAW_PACKET && is_marking(settings))
        REPORT_OPTION(verbs->context->device,
                      "QP %u on %s is not marked: a raw-packet QP writes its own headers.",
                      verbs->qp_num, verbs->context->device->name);
}

static void note_change(struct context *context, struct qp *qp, struct ibv_qp *verbs,
                        const struct ibv_qp_attr *attr, int mask)
{
    bool is_reset = mask & IBV_QP_STATE && attr->qp_state == IBV_QPS_RESET;
    union ibv_gid gid = {0};

    if (mask & IBV_QP_AV && attr->ah_attr.is_global)
        ibv_query_gid(verbs->context, attr->ah_attr.port_num, attr->ah_attr.grh.sgid_index, &gid);
    if (is_reset && qp->is_in_leaf)
        leave_leaf(context->region, verbs);
    lock_tables();
    if (is_reset)
        *qp = (struct qp){.connection.qp_num = verbs->qp_num, .is_reported = qp->is_reported};
    qp->connection.type = verbs->qp_type;
    note_attributes(&qp->connection, attr, mask);
    if (mask & IBV_QP_AV)
        qp->connection.gid = gid;
    unlock_tables();
}

/* Another thread may poll the flushed requests before the call returns. */
static struct qp *prepare_change(struct context *context, const struct ibv_qp *verbs, bool flushes)
{
    lock_tables();

    struct qp *qp = find_or_add_qp(context, verbs->qp_num);

    if (qp && flushes)
        qp->is_flush_known = true;
    unlock_tables();
    return qp;
}

int on_ibv_modify_qp(struct ibv_qp *verbs, struct ibv_qp_attr *given, int mask)
{
    struct ibv_qp_attr attr = copy_attributes(given, mask);
    struct context *context = find_context(verbs->context);
    enum ibv_qp_state from = verbs->state, to = mask & IBV_QP_STATE ? attr.qp_state : from;
    struct qp *qp = context ? prepare_change(context, verbs, to == IBV_QPS_ERR) : NULL;

    if (mask & IBV_QP_AV)
        mark_address(verbs->context, &attr.ah_attr);
    if (mask & IBV_QP_ALT_PATH)
        mark_address(verbs->context, &attr.alt_ah_attr);

    int r = next->ibv_modify_qp(verbs, &attr, mask);
    int saved = errno;

    if (r != 0)
        explain_transition(verbs, qp ? qp->connection.port : 0, &attr, mask, r < 0 ? saved : r);
    if (r == 0 && qp)
        note_change(context, qp, verbs, &attr, mask);
    if (r == 0 && qp && from != IBV_QPS_INIT && to == IBV_QPS_INIT)
        enter_region(context, qp, verbs);
    errno = saved;
    return r;
}

/* Takes it out first, since a new QP may get its number as soon as it has gone. */
static struct qp *take_qp(struct context *context, uint32_t qp_num)
{
    lock_tables();

    struct qp *qp = find_qp(context, qp_num);

    if (qp)
        tdelete(qp, &context->qps, compare);
    unlock_tables();
    return qp;
}

int on_ibv_destroy_qp(struct ibv_qp *verbs)
{
    struct context *context = find_context(verbs->context);
    struct qp *qp = context ? take_qp(context, verbs->qp_num) : NULL;

    /* The region's destroy comes back here, and then finds no QP. */
    int r = qp && qp->is_reported && context->region
                ? -rdmad_region_destroy_qp(context->region, verbs)
                : next->ibv_destroy_qp(verbs);

    if (r != 0 && qp) {
        lock_tables();
        if (tsearch(qp, &context->qps, compare))
            qp = NULL;
        unlock_tables();
    }
    free(qp);
    return r;
}

struct mlx5dv_devx_obj *on_mlx5dv_devx_obj_create(struct ibv_context *context, const void *in,
                                                  size_t inlen, void *out, size_t outlen)
{
    struct mlx5dv_devx_obj *object = next->mlx5dv_devx_obj_create(context, in, inlen, out, outlen);

    if (object && prm_get(in, PRM_IN_OPCODE) == PRM_OP_CREATE_QP &&
        (is_marking(settings) || settings->leaf[0]))
        REPORT_OPTION(context->device,
                      "The program makes QPs on %s through DevX, which --tos, --sl and --leaf do "
                      "not reach.",
                      context->device->name);
    return object;
}

/* A flush follows every other error, and every ordinary disconnect. It is news only by itself. */
static bool is_news(struct context *context, const struct ibv_wc *completion,
                    struct connection *connection)
{
    bool is_flush = completion->status == IBV_WC_WR_FLUSH_ERR;
    struct qp *qp = is_flush ? find_qp(context, completion->qp_num)
                             : find_or_add_qp(context, completion->qp_num);

    if (!qp || (is_flush ? qp->is_flush_known : qp->is_error_known))
        return false;
    qp->is_flush_known = true;
    qp->is_error_known |= !is_flush;
    *connection = qp->connection;
    /* On iWARP, the kernel puts a QP in the error state when its peer disconnects. */
    return !is_flush || context->verbs->device->transport_type != IBV_TRANSPORT_IWARP;
}

void note_error_completion(struct ibv_context *verbs, const struct ibv_wc *completion)
{
    struct context *context = find_context(verbs);
    struct connection connection;
    int saved = errno;

    lock_tables();

    bool is_explained = context && is_news(context, completion, &connection);

    unlock_tables();
    if (is_explained)
        explain_completion(verbs, &connection, completion);
    errno = saved;
}
