/* SPDX-License-Identifier: MIT */
/* The mailboxes of a firmware command, and what its failure means. */
#include "daemon/mlx5/exchange.h"

#include "daemon/mlx5/abandon.h"

static const struct rd_name statuses[] = {
    {"internal_error", PRM_STATUS_INTERNAL_ERROR},
    {"bad_opcode", PRM_STATUS_BAD_OPCODE},
    {"bad_parameter", PRM_STATUS_BAD_PARAMETER},
    {"bad_system_state", PRM_STATUS_BAD_SYSTEM_STATE},
    {"bad_resource", PRM_STATUS_BAD_RESOURCE},
    {"resource_busy", PRM_STATUS_RESOURCE_BUSY},
    {"exceeds_limit", PRM_STATUS_EXCEEDS_LIMIT},
    {"bad_resource_state", PRM_STATUS_BAD_RESOURCE_STATE},
    {"bad_index", PRM_STATUS_BAD_INDEX},
    {"no_resources", PRM_STATUS_NO_RESOURCES},
    {"bad_qp_state", PRM_STATUS_BAD_QP_STATE},
    {"bad_packet", PRM_STATUS_BAD_PACKET},
    {"too_many_cqes", PRM_STATUS_TOO_MANY_CQES},
    {"bad_input_length", PRM_STATUS_BAD_INPUT_LENGTH},
    {"bad_output_length", PRM_STATUS_BAD_OUTPUT_LENGTH},
    {0},
};

const char *rd_firmware_status_name(uint8_t status)
{
    const char *name = rd_name_of(statuses, status);

    return name ? name : "unknown";
}

int rd_explain_outbox(struct rd_call *call, int r, const void *inbox, const void *outbox)
{
    /* After any other failure, nothing has been written to the outbox. */
    if (r != -EREMOTEIO)
        return r;

    struct rd_error_data *data = &call->error->data;
    unsigned int opcode = prm_get(inbox, PRM_IN_OPCODE), status = prm_get(outbox, PRM_OUT_STATUS);
    uint32_t syndrome = prm_get(outbox, PRM_OUT_SYNDROME);
    const char *name = rd_firmware_status_name(status);

    rd_fail(call->error, EREMOTEIO,
            "The firmware of %s refused command 0x%x with status 0x%x (%s) and syndrome 0x%x.",
            call->device->name, opcode, status, name, syndrome);
    RD_SET(data, status, status);
    RD_SET(data, status_name, g_strdup(name));
    RD_SET(data, syndrome, syndrome);
    return r;
}

rd_exchange rd_exchange_new(uint16_t opcode, size_t inlen, size_t outlen)
{
    rd_exchange exchange = {.in = {g_malloc0(inlen), inlen}, .out = {g_malloc0(outlen), outlen}};

    prm_set(exchange.in.data, PRM_IN_OPCODE, opcode);
    return exchange;
}

rd_exchange rd_exchange_raw(const struct rd_bytes *in, size_t outlen)
{
    return (rd_exchange){.in = {g_memdup2(in->data, in->length), in->length},
                         .out = {g_malloc0(outlen), outlen},
                         .is_raw = true};
}

void rd_exchange_clear(rd_exchange *exchange)
{
    g_free(exchange->in.data);
    g_free(exchange->out.data);
}

int rd_exchange_status(struct rd_call *call, const rd_exchange *exchange, int returned)
{
    int r = rd_status(returned);

    if (r != -EINVAL || !exchange->is_raw)
        return rd_explain_outbox(call, r, exchange->in.data, exchange->out.data);
    rd_fail_param(call->error, "in", "The driver does not let command 0x%x through %s.",
                  (unsigned int)prm_get(exchange->in.data, PRM_IN_OPCODE), call->method->name);
    return rd_error_hint(call->error, "The command must be of the method's sort, and may name no "
                                      "other object than the method's.");
}

#define SEND(type, tag) \
    (modifies ? mlx5dv_devx_##type##_modify : mlx5dv_devx_##type##_query)(RD_HW_OF(object, tag), \
                                                                          RD_MAILBOXES(exchange))

static int send_to(const struct rd_object *object, rd_exchange *exchange, bool modifies)
{
    if (g_str_equal(object->kind->name, "qp"))
        return SEND(qp, ibv_qp);
    if (g_str_equal(object->kind->name, "cq"))
        return SEND(cq, ibv_cq);
    if (g_str_equal(object->kind->name, "srq"))
        return SEND(srq, ibv_srq);
    if (g_str_equal(object->kind->name, "wq"))
        return SEND(wq, ibv_wq);
    if (g_str_equal(object->kind->name, "rwq_ind_table"))
        return SEND(ind_tbl, ibv_rwq_ind_table);
    return SEND(obj, mlx5dv_devx_obj);
}

int rd_exchange_send(struct rd_call *call, rd_exchange *exchange, bool modifies)
{
    return rd_exchange_status(call, exchange, send_to(call->object, exchange, modifies));
}

int rd_exchange_create(struct rd_call *call, rd_exchange *exchange)
{
    int r = rd_need_devx(call, "DevX");

    if (r < 0)
        return r;
    r = RD_CREATED(call, mlx5dv_devx_obj,
                   mlx5dv_devx_obj_create(call->verbs, RD_MAILBOXES(exchange)));
    return rd_exchange_status(call, exchange, -r);
}

int rd_devx_destroy(struct rd_call *call)
{
    return rd_mlx5_destroyed(
        call, rd_status(mlx5dv_devx_obj_destroy(RD_HW_OF(call->object, mlx5dv_devx_obj))));
}

void rd_exchange_take_output(rd_exchange *exchange, struct rd_bytes *to)
{
    g_free(to->data);
    *to = exchange->out;
    exchange->out = (struct rd_bytes){0};
}
