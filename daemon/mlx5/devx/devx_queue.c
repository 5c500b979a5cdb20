/* SPDX-License-Identifier: MIT */
/* devx.query and devx.modify: raw firmware commands on the queues that the verbs have made. */
#include "common/prm/qp.h"
#include "daemon/mlx5/exchange.h"
#include "daemon/verbs/qp.h"

#include <string.h>

#define COMMAND(X) \
    X(REF(any), id, "Id or name of a qp, cq, srq, wq or rwq_ind_table", .required = true) \
    RD_RAW_COMMAND(X, .required = true)
RD_PARAMS(queue_command, COMMAND);

#define REPLY(X) X(BYTES, out, "The output mailbox")
RD_RESULT(queue_reply, REPLY);

static int check(struct rd_call *call)
{
    static const char *const queues[] = {"qp", "cq", "srq", "wq", "rwq_ind_table", NULL};

    call->reply_bytes += 2 * RD_PARAMS_OF(call, queue_command)->outlen;
    if (g_strv_contains(queues, call->object->kind->name))
        return rd_need_devx(call, "DevX");
    return rd_fail_param(call->error, "id",
                         "\"id\" must be a qp, cq, srq, wq or rwq_ind_table, and not %s.",
                         call->object->id);
}

/* After a reset that it does not know of, libmlx5 would post where the device no longer reads. */
static int check_modify(struct rd_call *call)
{
    const struct queue_command *p = RD_PARAMS_OF(call, queue_command);

    if (prm_get(p->in.data, PRM_IN_OPCODE) == PRM_OP_2RST_QP)
        return rd_fail_param(call->error, "in", "Only qp.modify can take a QP to reset.");
    return check(call);
}

static int send_command(struct rd_call *call, bool modifies)
{
    const struct queue_command *p = RD_PARAMS_OF(call, queue_command);
    g_auto(rd_exchange) exchange = rd_exchange_raw(&p->in, p->outlen);
    int r = rd_need_devx(call, "DevX");

    if (r == 0)
        r = rd_exchange_send(call, &exchange, modifies);
    rd_exchange_take_output(&exchange, &RD_RESULT_OF(call, queue_reply)->out);
    return r;
}

static int query(struct rd_call *call)
{
    return send_command(call, false);
}

static int modify(struct rd_call *call)
{
    int r = send_command(call, true);

    /* A query tells the kernel and the library of a transition. Its failure changes nothing. */
    if (r == 0 && g_str_equal(call->object->kind->name, "qp"))
        rd_qp_refresh_state(call->object);
    return r;
}

static const struct rd_method methods[] = {
    {"devx.query", "Ask the firmware about a queue that the verbs have made", queue_command_record,
     queue_reply_record, .role = RD_ADMIN, .effect = RD_READS, .check = check, .run = query},
    {"devx.modify", "Send the firmware a command that changes such a queue", queue_command_record,
     queue_reply_record, .role = RD_ADMIN, .effect = RD_CHANGES_TARGET, .check = check_modify,
     .run = modify},
    {0},
};

RD_MODULE(devx_queue, .methods = methods);
