/* SPDX-License-Identifier: MIT */
/* The mailboxes of a command about an object, and what its failure means. */
#include "daemon/mlx5/exchange.h"

#include "daemon/mlx5/abandon.h"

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
