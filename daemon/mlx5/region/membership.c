/* SPDX-License-Identifier: MIT */
/* Moving another process's QP between leaves, by its handle. */
#include "daemon/mlx5/region/membership.h"

#include "common/prm/qp.h"
#include "daemon/base/thread.h"
#include "daemon/mlx5/exchange.h"
#include "daemon/mlx5/qos/sched_devx.h"
#include "daemon/region/region_object.h"

#include <string.h>

#define MAX_QPS_NAMED 5
/* A few milliseconds of the loop's time. */
#define MAX_SLOTS_CHECKED (2 * (size_t)RD_QP_TABLE_SLOTS)

static const struct rd_name states[] = {
    {"reset", PRM_QP_STATE_RESET},  {"init", PRM_QP_STATE_INIT}, {"rtr", PRM_QP_STATE_RTR},
    {"rts", PRM_QP_STATE_RTS},      {"sqe", PRM_QP_STATE_SQE},   {"sqd", PRM_QP_STATE_SQD},
    {"sqd", PRM_QP_STATE_DRAINING}, {"err", PRM_QP_STATE_ERR},   {0},
};

static int refuse_type(struct rd_call *call, const struct rd_reported_qp *qp)
{
    return rd_fail(call->error, EOPNOTSUPP,
                   "Only RC, UC and UD QPs can join a region's leaves, and QP %u is none of them.",
                   qp->slot.qp_num);
}

/* Only the device knows, since the QP's process changes its state without telling anyone. */
static int query(struct rd_call *call, const struct rd_reported_qp *qp, unsigned int *type,
                 unsigned int *state)
{
    g_auto(rd_exchange) exchange =
        rd_exchange_new(PRM_OP_QUERY_QP, PRM_HEADER_BYTES, PRM_QUERY_QP_OUT_BYTES);

    prm_set(exchange.in.data, PRM_IN_NUMBER, qp->slot.qp_num);

    int r = rd_handle_command(call->verbs->cmd_fd, MLX5_IB_METHOD_DEVX_OBJ_QUERY,
                              qp->slot.qp_handle, &exchange.in, &exchange.out);

    if (r == -ENOENT)
        return rd_fail(call->error, ENOENT, "QP %u has been destroyed.", qp->slot.qp_num);
    /* To the firmware, raw-packet QPs and DC targets are other objects than QPs. */
    if (r == -EINVAL ||
        (r == -EREMOTEIO && prm_get(exchange.out.data, PRM_OUT_STATUS) == PRM_STATUS_BAD_RESOURCE))
        return refuse_type(call, qp);
    *type = prm_get(exchange.out.data, PRM_QP(PRM_QPC_SERVICE_TYPE));
    *state = prm_get(exchange.out.data, PRM_QP(PRM_QPC_STATE));
    return rd_sched_status(call, &exchange, -r);
}

static int send_leaves(struct rd_call *call, const struct rd_reported_qp *qp, unsigned int state)
{
    g_auto(rd_exchange) exchange =
        rd_exchange_new(state == PRM_QP_STATE_INIT ? PRM_OP_INIT2INIT_QP : PRM_OP_RTS2RTS_QP,
                        PRM_MODIFY_QP_EXTENDED_IN_BYTES, PRM_HEADER_BYTES);
    uint8_t *in = exchange.in.data;

    prm_set(in, PRM_MODIFY_QP_EXTENDED, 1);
    prm_set(in, PRM_IN_NUMBER, qp->slot.qp_num);
    prm_set(in, PRM_MODIFY_QP_MASK_HIGH, PRM_QP_MASK_HIGH_QUEUE_GROUP);
    prm_set(in, PRM_MODIFY_QP_REQUESTOR_GROUP, qp->slot.leaves[RD_REQUESTOR]);
    prm_set(in, PRM_MODIFY_QP_RESPONDER_GROUP, qp->slot.leaves[RD_RESPONDER]);
    return rd_sched_status(call, &exchange,
                           -rd_handle_command(call->verbs->cmd_fd, MLX5_IB_METHOD_DEVX_OBJ_MODIFY,
                                              qp->slot.qp_handle, &exchange.in, &exchange.out));
}

static int check_fit(struct rd_call *call, const struct rd_reported_qp *qp, unsigned int type,
                     unsigned int state, const uint32_t leaves[RD_SIDES])
{
    const char *state_name = rd_name_of(states, state);

    if (type != PRM_ST_RC && type != PRM_ST_UC && type != PRM_ST_UD)
        return refuse_type(call, qp);
    if (type != PRM_ST_RC && leaves[RD_RESPONDER])
        return rd_fail_param(call->error, "responder",
                             "QP %u is not RC, so it sends no answers and takes no \"responder\".",
                             qp->slot.qp_num);
    if (state == PRM_QP_STATE_INIT || state == PRM_QP_STATE_RTS ||
        (state == PRM_QP_STATE_RESET && !leaves[RD_REQUESTOR] && !leaves[RD_RESPONDER]))
        return 0;
    return rd_fail(call->error, EINVAL,
                   "QP %u is in state %s, and its leaves can be set only in init or rts.",
                   qp->slot.qp_num, state_name ? state_name : "unknown");
}

int rd_member_place(struct rd_call *call, struct rd_reported_qp *qp,
                    const uint32_t leaves[RD_SIDES])
{
    rd_assert_on_worker();
    const struct rd_reported_qp before = *qp;
    unsigned int type = 0, state = 0;
    int r = query(call, qp, &type, &state);

    if (r == 0)
        r = check_fit(call, qp, type, state, leaves);
    if (r < 0)
        return r;
    /* The table first, so that after a crash the new leaf counts as busy if the QP may be in it. */
    memcpy(qp->slot.leaves, leaves, sizeof(qp->slot.leaves));
    r = rd_reported_qp_save_leaves(qp);
    /* A QP in reset is in no leaf, so leaving them takes no command. */
    if (r == 0 && state != PRM_QP_STATE_RESET)
        r = send_leaves(call, qp, state);
    if (r < 0) {
        *qp = before;
        rd_reported_qp_save_leaves(qp);
    }
    return r;
}

static void evict(struct rd_reported_qp *qp, void *data)
{
    struct rd_call *call = data;
    uint32_t id = rd_sched_element_id(call->object);
    uint32_t leaves[RD_SIDES];

    for (int side = 0; side < RD_SIDES; side++)
        leaves[side] = qp->slot.leaves[side] == id ? 0 : qp->slot.leaves[side];
    /* On failure, the firmware decides whether the leaf can go with the QP still in it. */
    if (memcmp(leaves, qp->slot.leaves, sizeof(leaves)) != 0 &&
        rd_member_place(call, qp, leaves) < 0)
        rd_error_clear(call->error);
}

void rd_members_evict(struct rd_call *call)
{
    rd_assert_on_worker();
    struct rd_registration *home = rd_region_object_home(call->object);

    /* The loop may have yet to notice that an attachment has ended. */
    rd_attachments_reap(home->region);
    rd_qp_tables_visit(home, evict, call);
}

static void leave(struct rd_reported_qp *qp)
{
    const struct rd_registration *home = qp->attachment->registration->primary;
    g_auto(rd_error) error = {0};
    struct rd_call call = {.context = home->context,
                           .device = home->context->device,
                           .verbs = home->context->verbs,
                           .error = &error};

    if (qp->slot.leaves[RD_REQUESTOR] || qp->slot.leaves[RD_RESPONDER])
        rd_member_place(&call, qp, (uint32_t[RD_SIDES]){0});
}

static uint32_t number_of(const struct rd_object *object)
{
    return object->kind == &rd_sched_leaf_kind ? rd_sched_element_id(object) : 0;
}

const struct rd_leaf_ops rd_mlx5_leaf_ops = {number_of, leave};

static void collect_leaves(const struct rd_object *element, GHashTable *ids)
{
    if (element->is_doomed || element->phase != RD_LIVE)
        return;
    if (element->kind == &rd_sched_leaf_kind)
        g_hash_table_add(ids, GUINT_TO_POINTER(rd_sched_element_id(element)));
    for (const GList *link = element->users.head; link; link = link->next)
        collect_leaves(((struct rd_edge *)link->data)->user, ids);
}

static bool is_in_any(const struct rd_reported_qp *qp, GHashTable *ids)
{
    return g_hash_table_contains(ids, GUINT_TO_POINTER(qp->slot.leaves[RD_REQUESTOR])) ||
           g_hash_table_contains(ids, GUINT_TO_POINTER(qp->slot.leaves[RD_RESPONDER]));
}

struct tally {
    GHashTable *ids; /* of the leaves */
    GString *names;
    size_t count;
    const struct rd_attachment *asked; /* the last one whose presence was looked up */
    bool is_present;
};

static void count_member(struct rd_reported_qp *qp, void *data)
{
    struct tally *tally = data;

    if (!is_in_any(qp, tally->ids))
        return;
    if (tally->asked != qp->attachment)
        tally->is_present = rd_attachment_is_present(qp->attachment);
    tally->asked = qp->attachment;
    if (tally->is_present && tally->count++ < MAX_QPS_NAMED)
        g_string_append_printf(tally->names, "%sQP %u of process %d of %s",
                               tally->names->len ? ", " : "", qp->slot.qp_num, qp->attachment->pid,
                               qp->attachment->user->name);
}

int rd_members_check_none(const struct rd_object *element, struct rd_error *error)
{
    if (!rd_is_region_object(element) || rd_object_is_lost(element))
        return 0;

    g_autoptr(GHashTable) ids = g_hash_table_new(NULL, NULL);
    g_autoptr(GString) names = g_string_new(NULL);
    struct tally tally = {.ids = ids, .names = names};

    collect_leaves(element, ids);
    if (g_hash_table_size(ids) == 0)
        return 0;

    bool is_complete = rd_qp_tables_visit_some(rd_region_object_home(element), MAX_SLOTS_CHECKED,
                                               count_member, &tally);

    if (tally.count > MAX_QPS_NAMED)
        g_string_append_printf(names, " and %zu more", tally.count - MAX_QPS_NAMED);
    if (tally.count > 0)
        rd_fail(error, EBUSY, "%s is in use by %s.", element->id, names->str);
    else if (!is_complete)
        rd_fail(error, EBUSY, "%s may be in use: attachers report over %zu QPs, too many to check.",
                element->id, MAX_SLOTS_CHECKED);
    else
        return 0;
    return rd_error_hint(error, "Have those leave first, or force it, which takes them out.");
}
