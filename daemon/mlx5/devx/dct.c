/* SPDX-License-Identifier: MIT */
/* dct.query and dct.arm: what only the firmware can tell of a DC target, or do for it. */
#include "common/prm/dct.h"

#include "daemon/mlx5/devx/devx_obj.h"
#include "daemon/mlx5/exchange.h"
#include "daemon/verbs/mr.h"
#include "daemon/verbs/qp.h"

#include <string.h>

#define FEATURE "firmware commands on a DC target"

static const struct rd_name dct_states[] = {{"active", 0}, {"draining", 1}, {"drained", 2}, {0}};

#define TARGET(X) \
    X(REF(any), id, "Id or name of a QP of type dct, or of a devx_obj that is a DC target", \
      .required = true)
RD_PARAMS(dct_target, TARGET);

#define CONTEXT(X) \
    X(U32, dctn, "Its number", .column = true) \
    X(ENUM(dct_states), state, "Its state", .column = true) \
    X(U32, key_violations, "How many requests came with a wrong key", .column = true) \
    X(HEX, dct_access_key, "The key that initiators must give") \
    X(FLAGS(rd_remote_access_flags), access, "What they may do") \
    X(U8, port_num, "Its port") \
    X(U16, pkey_index, "Index of its P_Key") \
    X(U8, gid_index, "Index of the GID it answers from") \
    X(MTU, path_mtu, "Its MTU") \
    X(U8, min_rnr_timer, "The code of the wait that it asks for when no receive is posted") \
    X(U8, hop_limit, "Hop limit of its answers") \
    X(U8, traffic_class, "Their traffic class") \
    X(U32, flow_label, "Their flow label") \
    X(U32, pdn, "Number of its PD") \
    X(U32, cqn, "Number of its CQ") \
    X(U32, srqn, "Number of its SRQ")
RD_RESULT(dct_context, CONTEXT);

static bool is_of_kind(const struct rd_object *object, const char *kind)
{
    return strcmp(object->kind->name, kind) == 0;
}

static int check(struct rd_call *call)
{
    const struct rd_object *object = call->object;

    if ((is_of_kind(object, "qp") && rd_qp_type(object) == RD_QPT_DCT) ||
        (is_of_kind(object, "devx_obj") && rd_devx_obj_opcode(object) == PRM_OP_CREATE_DCT))
        return rd_need_devx(call, FEATURE);
    return rd_fail_param(call->error, "id", "%s is not a DC target.", object->id);
}

static int send_command(struct rd_call *call, rd_exchange *exchange, bool modifies)
{
    const struct rd_object *object = call->object;
    const struct ibv_qp *qp = is_of_kind(object, "qp") ? RD_HW_OF(object, ibv_qp) : NULL;
    int r = rd_need_devx(call, FEATURE);

    if (r < 0)
        return r;
    if (qp && qp->qp_num == 0) {
        rd_fail(call->error, ENOTCONN, "The firmware knows nothing of %s until it is in rtr.",
                object->id);
        return rd_error_hint(call->error, "Take it there with qp.connect.");
    }
    prm_set(exchange->in.data, PRM_IN_NUMBER, qp ? qp->qp_num : rd_devx_obj_number(object));
    return rd_exchange_send(call, exchange, modifies);
}

static int query(struct rd_call *call)
{
    g_auto(rd_exchange) exchange =
        rd_exchange_new(PRM_OP_QUERY_DCT, PRM_HEADER_BYTES, PRM_DCT_BYTES);
    const uint8_t *out = exchange.out.data;
    int r = send_command(call, &exchange, false);

    if (r < 0)
        return r;
    *RD_RESULT_OF(call, dct_context) = (struct dct_context){
        .dctn = prm_get(exchange.in.data, PRM_IN_NUMBER),
        .state = prm_get(out, PRM_DCTC_STATE),
        .key_violations = prm_get(out, PRM_DCTC_KEY_VIOLATIONS),
        .dct_access_key = prm_get(out, PRM_DCTC_ACCESS_KEY),
        .access = prm_get(out, PRM_DCTC_RRE) * IBV_ACCESS_REMOTE_READ |
                  prm_get(out, PRM_DCTC_RWE) * IBV_ACCESS_REMOTE_WRITE |
                  prm_get(out, PRM_DCTC_RAE) * IBV_ACCESS_REMOTE_ATOMIC,
        .port_num = prm_get(out, PRM_DCTC_PORT),
        .pkey_index = prm_get(out, PRM_DCTC_PKEY_INDEX),
        .gid_index = prm_get(out, PRM_DCTC_MY_ADDR_INDEX),
        .path_mtu = prm_get(out, PRM_DCTC_MTU),
        .min_rnr_timer = prm_get(out, PRM_DCTC_MIN_RNR_NAK),
        .hop_limit = prm_get(out, PRM_DCTC_HOP_LIMIT),
        .traffic_class = prm_get(out, PRM_DCTC_TCLASS),
        .flow_label = prm_get(out, PRM_DCTC_FLOW_LABEL),
        .pdn = prm_get(out, PRM_DCTC_PD),
        .cqn = prm_get(out, PRM_DCTC_CQN),
        .srqn = prm_get(out, PRM_DCTC_SRQN),
    };
    return 0;
}

static int arm(struct rd_call *call)
{
    g_auto(rd_exchange) exchange =
        rd_exchange_new(PRM_OP_ARM_DCT_FOR_KEY_VIOLATION, PRM_HEADER_BYTES, PRM_HEADER_BYTES);

    return send_command(call, &exchange, true);
}

static const struct rd_method methods[] = {
    {"dct.query", "Ask the firmware about a DC target, and how often its key was wrong",
     dct_target_record, dct_context_record, .effect = RD_READS, .check = check, .run = query},
    {"dct.arm", "Have a DC target raise an event at the next request with a wrong key",
     dct_target_record, rd_empty_record, .effect = RD_CHANGES_TARGET, .check = check, .run = arm},
    {0},
};

static const struct rd_group groups[] = {{"dct", "DC targets, as the firmware sees them"}, {0}};

RD_MODULE(dct, .groups = groups, .methods = methods);
