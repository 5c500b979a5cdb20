/* SPDX-License-Identifier: MIT */
/* The mw kind, and binding one. */
#include "daemon/device/device.h"
#include "daemon/verbs/qp.h"
#include "daemon/verbs/work.h"

#define PARAMS(X) \
    X(REF(pd), pd, "Protection domain", .required = true, .column = true) \
    X(U8, type, "1: for any QP of the PD; 2: only for the QP that binds it", \
      .initial = IBV_MW_TYPE_1, .min = IBV_MW_TYPE_1, .max = IBV_MW_TYPE_2, .column = true)
RD_PARAMS(params, PARAMS);

#define STATE(X) \
    X(U32, rkey, "Key for remote access; each bind changes it", .hex = true, .column = true) \
    X(REF(mr), mr, "The MR it was last bound to", .nullable = true, .column = true)
RD_RESULT(state, STATE);

#define BINDING(X) \
    X(REF(mw), id, "Id or name of the window", .required = true) \
    X(REF(qp), qp, "A connected QP to post the bind on", .required = true, .edge = true) \
    X(REF(mr), mr, "Memory region, with mw_bind access", .required = true, .edge = true) \
    X(SIZE, offset, "Where the window starts in it") \
    X(SIZE, length, "How many bytes; by default all the rest") \
    X(FLAGS(rd_remote_access_flags), access, "What peers may do through it") \
    X(U64, wr_id, "Comes back in the bind's completion")
RD_PARAMS(binding, BINDING);

static int check(struct rd_call *call)
{
    return rd_device_attr(call->device)->max_mw > 0 ? 0 : rd_unsupported(call, "memory windows");
}

static int create(struct rd_call *call)
{
    const struct params *p = RD_PARAMS_OF(call, params);
    struct ibv_mw *mw = ibv_alloc_mw(RD_HW_OF(p->pd, ibv_pd), p->type);

    if (mw)
        RD_STATE_OF(call->object, state)->rkey = mw->rkey;
    return rd_name_feature(call, RD_CREATED(call, ibv_mw, mw), "memory windows of this type");
}

static int destroy(struct rd_call *call)
{
    return rd_status(ibv_dealloc_mw(RD_HW_OF(call->object, ibv_mw)));
}

static int check_bind(struct rd_call *call)
{
    const struct binding *p = RD_PARAMS_OF(call, binding);
    struct rd_sge range = RD_SGE_OF(p->mr, p);

    if (!rd_qp_can_send(p->qp, IBV_WR_BIND_MW))
        return rd_fail_param(call->error, "qp", "A %s QP cannot bind a window.",
                             rd_qp_type_name(p->qp));
    if (!(rd_mr_access(p->mr) & IBV_ACCESS_MW_BIND))
        return rd_fail_param(call->error, "mr", "%s does not have mw_bind access.", p->mr->id);
    return rd_sge_check(&range, "length", call->error);
}

/* A window of type 2 belongs to the QP that bound it, which cannot be destroyed before it. */
static bool makes_edge(const struct rd_call *call, const char *field)
{
    const struct params *window = RD_PARAMS_OF(call->object, params);

    return window->type == IBV_MW_TYPE_2 || !g_str_equal(field, "qp");
}

static int post_bind(const struct binding *p, struct ibv_mw_bind_info info)
{
    struct ibv_mw *mw = RD_HW_OF(p->id, ibv_mw);

    if (mw->type == IBV_MW_TYPE_1) {
        struct ibv_mw_bind bind = {
            .wr_id = p->wr_id, .send_flags = IBV_SEND_SIGNALED, .bind_info = info};

        return rd_status(ibv_bind_mw(RD_HW_OF(p->qp, ibv_qp), mw, &bind));
    }

    struct ibv_send_wr *refused, request = {
                                     .wr_id = p->wr_id,
                                     .opcode = IBV_WR_BIND_MW,
                                     .send_flags = IBV_SEND_SIGNALED,
                                     .bind_mw = {mw, ibv_inc_rkey(mw->rkey), info},
                                 };
    int r = rd_status(ibv_post_send(RD_HW_OF(p->qp, ibv_qp), &request, &refused));

    if (r == 0)
        mw->rkey = request.bind_mw.rkey;
    return r;
}

static int bind_window(struct rd_call *call)
{
    const struct binding *p = RD_PARAMS_OF(call, binding);
    struct state *state = RD_STATE_OF(call->object, state);
    const struct ibv_mw *mw = RD_HW_OF(call->object, ibv_mw);
    struct ibv_mr *mr = RD_HW_OF(p->mr, ibv_mr);
    struct rd_sge range = RD_SGE_OF(p->mr, p);
    int r = rd_qp_check_ready_to_send(p->qp, call->error);

    if (r == 0 && mr->pd != mw->pd)
        r = rd_fail_param(call->error, "mr", "%s and %s are in different protection domains.",
                          p->mr->id, p->id->id);
    if (r == 0)
        r = post_bind(p, (struct ibv_mw_bind_info){mr, rd_sge_iova(&range), rd_sge_length(&range),
                                                   p->access});
    if (r == -ENOMEM || r == -ENOSPC)
        return rd_qp_refuse_full(p->qp, 1, call->error);
    if (r == 0)
        *state = (struct state){.rkey = mw->rkey, .mr = p->mr};
    return r;
}

static const struct rd_kind kind = {
    .name = "mw",
    .doc = "Memory window: remote access to part of an MR, under a key of its own",
    .params = params_record,
    .state = state_record,
    .check = check,
    .create = create,
    .destroy = destroy,
};

static const struct rd_method methods[] = {
    {"mw.bind", "Post a request that binds a window to part of an MR", binding_record,
     .check = check_bind, .run = bind_window, .makes_edge = makes_edge},
    {0},
};

RD_MODULE(mw, .kind = &kind, .methods = methods);
