/* SPDX-License-Identifier: MIT */
/* The DevX methods that concern no object: general commands, and the numbers of event queues. */
#include "daemon/mlx5/exchange.h"
#include "daemon/mlx5/support.h"

#define COMMAND(X) \
    X(REF(context), id, "Id or name of a context with DevX", .required = true) \
    RD_RAW_COMMAND(X, .required = true)
RD_PARAMS(command, COMMAND);

#define DEVX_OUTPUT(X) X(BYTES, out, "The output mailbox")
RD_RESULT(devx_output, DEVX_OUTPUT);

#define VECTOR(X) \
    X(REF(context), id, "Id or name of a context with DevX", .required = true) \
    X(U32, vector, "A completion vector, from 0")
RD_PARAMS(completion_vector, VECTOR);

#define EQ_NUMBER(X) X(U32, eqn, "Number of the vector's event queue, which a CQ's context names")
RD_RESULT(eq_number, EQ_NUMBER);

static int check(struct rd_call *call)
{
    call->reply_bytes += 2 * RD_PARAMS_OF(call, command)->outlen;
    return rd_need_devx(call, "DevX");
}

static int send_command(struct rd_call *call)
{
    const struct command *p = RD_PARAMS_OF(call, command);
    struct rd_bytes *out = &RD_RESULT_OF(call, devx_output)->out;
    int r = rd_need_devx(call, "DevX");

    if (r < 0)
        return r;
    *out = (struct rd_bytes){g_malloc0(p->outlen), p->outlen};
    r = rd_status(
        mlx5dv_devx_general_cmd(call->verbs, p->in.data, p->in.length, out->data, out->length));
    if (r == -EINVAL)
        return rd_fail_param(call->error, "in",
                             "The kernel does not let command 0x%x through as a general one.",
                             (unsigned int)prm_get(p->in.data, PRM_IN_OPCODE));
    return rd_explain_outbox(call, r, p->in.data, out->data);
}

static int query_eqn(struct rd_call *call)
{
    const struct completion_vector *p = RD_PARAMS_OF(call, completion_vector);
    int r = rd_need_devx(call, "DevX");

    if (r == 0)
        r = rd_status(
            mlx5dv_devx_query_eqn(call->verbs, p->vector, &RD_RESULT_OF(call, eq_number)->eqn));
    if (r == -ENOENT || r == -EINVAL)
        return rd_fail_param(call->error, "vector", "%s has only %d completion vectors.",
                             call->device->name, call->verbs->num_comp_vectors);
    return r;
}

static const struct rd_method methods[] = {
    {"devx.command", "Send the firmware a general command", command_record, devx_output_record,
     .role = RD_ADMIN, .check = check, .run = send_command, .needs = {&rd_mlx5_firmware, "DevX"}},
    {"devx.query_eqn", "Find the event queue of a completion vector", completion_vector_record,
     eq_number_record, .role = RD_ADMIN, .effect = RD_READS, .run = query_eqn,
     .needs = {&rd_mlx5_firmware, "DevX"}},
    {0},
};

static const struct rd_group groups[] = {{"devx", "Raw access to mlx5 firmware"}, {0}};

RD_MODULE(devx, .groups = groups, .methods = methods);
