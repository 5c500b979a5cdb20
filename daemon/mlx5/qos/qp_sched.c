/* SPDX-License-Identifier: MIT */
/* qp.set_sched: the scheduling leaves that a QP sends through. */
#include "daemon/mlx5/support.h"
#include "daemon/verbs/qp.h"

#define SCHEDULING "transmit scheduling of QPs"

#define LEAVES(X) \
    RD_QP_TARGET(X) \
    X(REF(sched_leaf), requestor, "Leaf for the requests that it sends; if absent, none", \
      .edge = true) \
    X(REF(sched_leaf), responder, \
      "Leaf for its answers, such as the data of RDMA reads (RC only); if absent, none", \
      .edge = true)
RD_PARAMS(qp_leaves, LEAVES);

static int check(struct rd_call *call)
{
    const struct qp_leaves *p = RD_PARAMS_OF(call, qp_leaves);
    enum ibv_qp_type type = rd_qp_type(call->object);
    int r = rd_need_devx(call, SCHEDULING);

    if (r == 0)
        r = rd_qp_check_role(call);
    if (r < 0 || type == IBV_QPT_RC)
        return r;
    if (type != IBV_QPT_UC && type != IBV_QPT_UD && type != IBV_QPT_RAW_PACKET)
        return rd_fail(call->error, EOPNOTSUPP,
                       "There is no transmit scheduling for QPs of type %s.",
                       rd_qp_type_name(call->object));
    if (p->responder)
        return rd_fail_param(call->error, "responder",
                             "A QP of type %s sends no answers, and takes no \"responder\".",
                             rd_qp_type_name(call->object));
    return 0;
}

static bool is_schedulable(const struct ibv_qp *qp)
{
    return qp->state == IBV_QPS_RTS ||
           (qp->state == IBV_QPS_INIT && qp->qp_type != IBV_QPT_RAW_PACKET);
}

static int refuse_state(struct rd_call *call, const struct ibv_qp *qp)
{
    rd_fail(call->error, EINVAL, "%s is in state %s, and its leaves can be set only in %s.",
            call->object->id, rd_name_of(rd_qp_states, qp->state),
            qp->qp_type == IBV_QPT_RAW_PACKET ? "rts" : "init or rts");
    return rd_error_hint(call->error, "Take it there with qp.connect or qp.modify.");
}

static int apply(struct rd_call *call, const struct qp_leaves *leaves)
{
    struct rd_qp_state *state = RD_STATE_OF(call->object, rd_qp_state);
    struct ibv_qp *qp = RD_HW_OF(call->object, ibv_qp);
    /* A QP in reset is in no leaf, so leaving them takes no command. */
    bool is_done = qp->state == IBV_QPS_RESET && !leaves->requestor && !leaves->responder;
    int r = 0;

    if (!is_done && !is_schedulable(qp))
        return refuse_state(call, qp);
    if (!is_done)
        r = rd_status(mlx5dv_modify_qp_sched_elem(qp,
                                                  RD_HW_OF(leaves->requestor, mlx5dv_sched_leaf),
                                                  RD_HW_OF(leaves->responder, mlx5dv_sched_leaf)));
    if (r < 0)
        return rd_name_feature(call, r, SCHEDULING);
    state->requestor = leaves->requestor;
    state->has_requestor = leaves->requestor != NULL;
    state->responder = leaves->responder;
    state->has_responder = leaves->responder != NULL;
    return 0;
}

static int set_leaves(struct rd_call *call)
{
    const struct rd_qp_state *state = RD_STATE_OF(call->object, rd_qp_state);
    struct qp_leaves before = {.requestor = state->requestor, .responder = state->responder};
    /* The library goes by the state that it last saw, and the device may have left that. */
    int r = rd_qp_refresh_state(call->object);

    call->saved = g_memdup2(&before, sizeof(before));
    return r < 0 ? r : apply(call, RD_PARAMS_OF(call, qp_leaves));
}

static int restore_leaves(struct rd_call *call)
{
    struct ibv_qp_attr reset = {.qp_state = IBV_QPS_RESET};

    if (call->object->phase != RD_PLANNED)
        return apply(call, call->saved);

    /* A new QP may be in any state by now, and must let go of a leaf that is undone before it. */
    int r = rd_qp_apply(call, &reset, IBV_QP_STATE);

    return r < 0 ? r : apply(call, &(struct qp_leaves){0});
}

static const struct rd_method methods[] = {
    {"qp.set_sched", "Put a QP in scheduling leaves, move it, or with neither take it out (mlx5)",
     qp_leaves_record, .effect = RD_UNDOABLE, .check = check, .run = set_leaves,
     .undo = restore_leaves},
    {0},
};

RD_MODULE(qp_sched, .methods = methods);
