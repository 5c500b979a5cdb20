/* SPDX-License-Identifier: MIT */
/* The commands for scheduling elements. Byte for byte, they are those that libmlx5 sends. */
#include "daemon/mlx5/qos/sched_devx.h"

#include "common/prm/caps.h"
#include "common/prm/sched.h"
#include "daemon/base/log.h"
#include "daemon/mlx5/exchange.h"
#include "daemon/mlx5/region/membership.h"
#include "daemon/region/region_object.h"

#define CAP(out, field) prm_get((out).data, PRM_AT(PRM_CAP_PAGE_BASE, PRM_CAP_##field))
#define NEEDED_TYPES (1 << PRM_SCHED_TYPE_NODE | 1 << PRM_SCHED_TYPE_LEAF)

bool rd_sched_is_devx(const struct rd_context *context)
{
    return context->lender || !rd_device_has(context->device, &rd_mlx5_verbs);
}

int rd_sched_status(struct rd_call *call, const rd_exchange *exchange, int returned)
{
    struct rd_error *error = call->error;
    int r = rd_exchange_status(call, exchange, returned);

    if (r != -EREMOTEIO)
        return rd_name_feature(call, r, RD_SCHEDULING);

    struct rd_error_data told = error->data;
    int number = -prm_status_errno(told.status);

    error->data = (struct rd_error_data){0};
    r = rd_fail(error, number ? number : EIO, "%s", error->message);
    g_free(told.errno_name);
    told.errno_name = error->data.errno_name;
    error->data = told;
    return r;
}

static int query_page(struct rd_call *call, enum prm_cap_page page, rd_exchange *exchange)
{
    *exchange = rd_exchange_new(PRM_OP_QUERY_HCA_CAP, PRM_HEADER_BYTES, PRM_CAP_OUT_BYTES);
    prm_set(exchange->in.data, PRM_IN_OP_MOD, PRM_CAP_OP_MOD(page));
    return rd_sched_status(call, exchange,
                           mlx5dv_devx_general_cmd(call->verbs, RD_MAILBOXES(exchange)));
}

bool rd_sched_lacks_weights(struct rd_call *call)
{
    g_auto(rd_exchange) qos = {0};
    int r = query_page(call, PRM_PAGE_QOS, &qos);

    rd_error_clear(call->error);
    return r == 0 && !CAP(qos.out, NIC_BW_SHARE);
}

static int query_caps(struct rd_call *call, struct rd_sched_caps *caps)
{
    g_auto(rd_exchange) general = {0};
    g_auto(rd_exchange) qos = {0};
    int r = query_page(call, PRM_PAGE_GENERAL, &general);

    if (r == 0 && !CAP(general.out, QOS))
        r = rd_unsupported(call, RD_SCHEDULING);
    if (r == 0)
        r = query_page(call, PRM_PAGE_QOS, &qos);
    if (r != 0)
        return r;
    if ((CAP(qos.out, NIC_ELEMENT_TYPES) & NEEDED_TYPES) != NEEDED_TYPES ||
        !(CAP(qos.out, NIC_TSAR_TYPES) & 1 << PRM_SCHED_TSAR_DWRR))
        return rd_unsupported(call, RD_SCHEDULING);
    *caps = (struct rd_sched_caps){
        .values = (CAP(qos.out, NIC_BW_SHARE) ? PRM_SCHED_SELECT_BW_SHARE : 0) |
                  (CAP(qos.out, NIC_RATE_LIMIT) ? PRM_SCHED_SELECT_MAX_AVG_BW : 0),
        .has_qps = CAP(general.out, QPC_EXTENSION) && CAP(qos.out, NIC_QP_SCHEDULING),
    };
    return 0;
}

/* Records the values and the capabilities, which a root queries and the others inherit. */
static int begin(struct rd_call *call, const struct rd_object *parent,
                 const struct rd_sched_values *values)
{
    struct rd_sched_element *element = RD_EXTRA_OF(call->object, rd_sched_element);

    element->values = *values;
    if (!parent)
        return query_caps(call, &element->caps);
    element->caps = RD_EXTRA_OF(parent, rd_sched_element)->caps;
    return 0;
}

/* The PRM_SCHED_SELECT bits for what rd_sched_attr() would flag, or a negative errno. */
static int select_values(struct rd_call *call, const struct rd_object *parent,
                         const struct rd_sched_values *values,
                         const struct rd_sched_values *changes)
{
    const struct rd_sched_element *element = RD_EXTRA_OF(call->object, rd_sched_element);
    uint64_t flags = rd_sched_attr(parent, values, changes).flags;
    int selected =
        (flags & MLX5DV_SCHED_ELEM_ATTR_FLAGS_BW_SHARE ? PRM_SCHED_SELECT_BW_SHARE : 0) |
        (flags & MLX5DV_SCHED_ELEM_ATTR_FLAGS_MAX_AVG_BW ? PRM_SCHED_SELECT_MAX_AVG_BW : 0);
    unsigned int lacking = selected & ~element->caps.values;

    return lacking ? rd_sched_refuse_value(call, lacking & PRM_SCHED_SELECT_BW_SHARE) : selected;
}

static rd_exchange new_command(const struct rd_object *object, uint16_t opcode,
                               unsigned int selected, const struct rd_sched_values *values)
{
    rd_exchange exchange = rd_exchange_new(opcode, PRM_SCHED_PADDED_IN_BYTES, PRM_HEADER_BYTES);
    uint8_t *in = exchange.in.data;

    prm_set(in, PRM_GENERAL_TYPE, PRM_OBJECT_SCHED_ELEMENT);
    prm_set(in, PRM_GENERAL_ID, rd_sched_element_id(object));
    prm_set(in, PRM_SCHED_SELECT, selected);
    prm_set(in, PRM_SCHED_HIERARCHY, PRM_SCHED_HIERARCHY_NIC);
    prm_set(in, PRM_SCHED_ELEMENT_TYPE,
            object->kind == &rd_sched_leaf_kind ? PRM_SCHED_TYPE_LEAF : PRM_SCHED_TYPE_NODE);
    prm_set(in, PRM_SCHED_TSAR_TYPE, PRM_SCHED_TSAR_DWRR);
    if (selected & PRM_SCHED_SELECT_BW_SHARE)
        prm_set(in, PRM_SCHED_BW_SHARE, values->bw_share);
    if (selected & PRM_SCHED_SELECT_MAX_AVG_BW)
        prm_set(in, PRM_SCHED_MAX_AVG_BW, values->max_avg_bw);
    return exchange;
}

static void note_id(struct rd_object *object, const rd_exchange *exchange)
{
    struct rd_sched_state *state = RD_STATE_OF(object, rd_sched_state);

    RD_SET(state, element_id, prm_get(exchange->out.data, PRM_GENERAL_ID));
}

static int create_in_region(struct rd_call *call, rd_exchange *exchange)
{
    struct rd_handle handle;
    int r = rd_region_object_create_devx(call, &exchange->in, exchange->out.data, &handle);

    if (r < 0)
        return call->error->code ? r : rd_sched_status(call, exchange, -r);
    note_id(call->object, exchange);
    r = rd_region_object_enter(call, handle);
    if (r < 0)
        rd_handle_destroy(call->verbs->cmd_fd, handle);
    return r;
}

int rd_sched_devx_create(struct rd_call *call, const struct rd_object *parent,
                         const struct rd_sched_values *values)
{
    int r = begin(call, parent, values);
    int selected = r < 0 ? r : select_values(call, parent, values, NULL);

    if (selected < 0)
        return selected;

    g_auto(rd_exchange) exchange =
        new_command(call->object, PRM_OP_CREATE_GENERAL_OBJECT, selected, values);

    prm_set(exchange.in.data, PRM_SCHED_PARENT, rd_sched_element_id(parent));
    if (rd_is_region_object(call->object))
        return create_in_region(call, &exchange);
    r = RD_CREATED(call, mlx5dv_devx_obj,
                   mlx5dv_devx_obj_create(call->verbs, RD_MAILBOXES(&exchange)));
    if (r == 0)
        note_id(call->object, &exchange);
    return rd_sched_status(call, &exchange, -r);
}

/* Returns what the library would: 0 or a positive errno. */
static int send_values(struct rd_call *call, rd_exchange *exchange)
{
    if (!rd_is_region_object(call->object))
        return mlx5dv_devx_obj_modify(RD_HW_OF(call->object, mlx5dv_devx_obj),
                                      RD_MAILBOXES(exchange));
    return -rd_handle_command(call->verbs->cmd_fd, MLX5_IB_METHOD_DEVX_OBJ_MODIFY,
                              rd_region_object_of(call->object)->handle.number, &exchange->in,
                              &exchange->out);
}

int rd_sched_devx_modify(struct rd_call *call, const struct rd_object *parent,
                         const struct rd_sched_values *values,
                         const struct rd_sched_values *changes)
{
    struct rd_sched_element *element = RD_EXTRA_OF(call->object, rd_sched_element);
    int selected = select_values(call, parent, values, changes);

    if (selected <= 0)
        return selected;

    g_auto(rd_exchange) exchange =
        new_command(call->object, PRM_OP_MODIFY_GENERAL_OBJECT, selected, values);
    g_auto(rd_exchange) reversal =
        new_command(call->object, PRM_OP_MODIFY_GENERAL_OBJECT, selected, &element->values);
    int r = rd_sched_status(call, &exchange, send_values(call, &exchange));

    if (r == 0 && rd_is_region_object(call->object) && (r = rd_region_object_update(call)) < 0)
        send_values(call, &reversal);
    if (r == 0)
        element->values = *values;
    return r;
}

/*
 * An element cannot be queried, so it is given its stored values. That takes back a change that a
 * crash kept from being stored, and the kernel refuses it unless the handle still has that id.
 */
int rd_sched_devx_adopt(struct rd_call *call, const struct rd_object *parent,
                        const struct rd_sched_values *values)
{
    struct rd_sched_element *element = RD_EXTRA_OF(call->object, rd_sched_element);

    /* After a transient failure, dropping the element would leave it active and unreachable. */
    if (begin(call, parent, values) < 0)
        element->caps = (struct rd_sched_caps){
            PRM_SCHED_SELECT_BW_SHARE | PRM_SCHED_SELECT_MAX_AVG_BW, .has_qps = true};

    g_auto(rd_exchange) exchange = new_command(call->object, PRM_OP_MODIFY_GENERAL_OBJECT,
                                               parent ? element->caps.values : 0, values);
    int number = send_values(call, &exchange);

    if (number == ENOENT || number == EINVAL)
        return -ESTALE;
    if (number && parent)
        rd_log(LOG_WARNING, "%s is back, but the device has not confirmed its values: %s.",
               call->object->id, g_strerror(number));
    return 0;
}

int rd_sched_devx_destroy(struct rd_call *call)
{
    if (!rd_is_region_object(call->object))
        return rd_devx_destroy(call);
    if (call->object->kind == &rd_sched_leaf_kind)
        rd_members_evict(call);

    return rd_region_object_destroy(call);
}
